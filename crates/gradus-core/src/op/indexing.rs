//! Operations that read, write or make indices. Indices are `i64`.

use super::check::{self, agree_except, arity, expect, min_rank, same_dtype, takes};
use super::{Fold, Infer};
use crate::{DType, Few, Result, Spec, ensure};

fn check_index(axis: usize, x: &Spec, index: &Spec) -> Result<()> {
    ensure!(index.dtype == DType::I64, DType, "indices must be i64, got {}", index.dtype);
    agree_except(axis, x, index)
}

/// `(x, index)`: `out[.., i, ..] = x[.., index[.., i, ..], ..]`. An index outside `0..size` is an error.
///
/// Picking whole rows comes as an index with stride 0 on the other axes, which deserves a fast path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    /// The only axis on which `x` and `index` may differ.
    pub axis: usize,
}

impl Infer for Gather {
    fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>> {
        let [x, index] = arity(inputs)?;
        check_index(self.axis, x, index)?;
        Ok(Few::one(index.with_dtype(x.dtype)))
    }
}

/// `(x, index, updates)`: `x`, with `updates[.., i, ..]` written at `[.., index[.., i, ..], ..]` for each
/// `i` in order. Indices are as in [`Gather`], and `updates` has their shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scatter {
    /// The only axis on which `x` and `index` may differ.
    pub axis: usize,
    /// How an update combines with what is there. `None` replaces it, so the last one wins.
    pub fold: Option<Fold>,
}

impl Infer for Scatter {
    fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>> {
        let [x, index, updates] = arity(inputs)?;
        check_index(self.axis, x, index)?;
        expect("the updates", updates, &index.with_dtype(x.dtype))?;
        self.fold.map_or(Ok(()), |fold| fold.check(x.dtype))?;
        // No kernel runs for an empty output, so this is the only chance to refuse.
        ensure!(x.numel() > 0 || index.numel() == 0, Index, "axis {} of {:?} is empty", self.axis, x.shape);
        Ok(Few::one(x.clone()))
    }
}

/// Composite: `(x, index, source, picks)` is the [`Scatter`] whose updates are the [`Gather`] of `picks` from
/// `source`, along the same axis. It spares their memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GatherScatter(pub Scatter);

impl Infer for GatherScatter {
    fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>> {
        let [x, index, source, picks] = arity(inputs)?;
        let updates = Gather { axis: self.0.axis }.infer(&[source, picks])?;
        self.0.infer(&[x, index, &updates[0]])
    }
}

/// Adds `size` to negative indices. An index outside `-size..size` is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WrapIndex {
    /// The size of the axis that is indexed.
    pub size: usize,
}

impl Infer for WrapIndex {
    fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>> {
        let [index] = arity(inputs)?;
        takes(index.dtype == DType::I64, index.dtype)?;
        Ok(Few::one(index.clone()))
    }
}

/// The first `count` elements along an axis once it is sorted; real dtypes. NaN ranks above every
/// number, the two zeros are equal, and equal elements keep their order in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sort {
    /// The axis.
    pub axis: usize,
    /// Greatest first.
    pub descending: bool,
    /// How many to keep: the axis's size for a full sort.
    pub count: usize,
    /// Whether a second output gives where each element came from. Without it, equal elements such as
    /// the two zeros may come in any order.
    pub indices: bool,
}

impl Infer for Sort {
    fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>> {
        let [x] = arity(inputs)?;
        let Sort { axis, count, .. } = *self;
        check::axis(axis, x)?;
        takes(!x.dtype.is_complex(), x.dtype)?;
        ensure!(count <= x.shape[axis], Shape, "cannot take {count} from axis {axis} of {:?}", x.shape);
        let values = x.with_dim(axis, count);
        let indices = self.indices.then(|| values.with_dtype(DType::I64));
        Ok([values].into_iter().chain(indices).collect())
    }
}

/// `(sorted [batch.., n], values [batch.., m])`: for each value, how many elements of its row of `sorted`
/// are less, in the order of [`Sort`], found by bisection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SearchSorted {
    /// Count equal elements too.
    pub right: bool,
}

impl Infer for SearchSorted {
    fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>> {
        let [sorted, values] = arity(inputs)?;
        min_rank(1, sorted)?;
        agree_except(sorted.rank() - 1, sorted, values)?;
        same_dtype(sorted, values)?;
        takes(!sorted.dtype.is_complex(), sorted.dtype)?;
        Ok(Few::one(values.with_dtype(DType::I64)))
    }
}
