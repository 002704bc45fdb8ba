//! Copies, indices and order.

use gradus_core::op::{
    Concat, Contiguous, Gather, GatherScatter, Iota, Pad, RandomBits, Scatter, SearchSorted, Sort, WrapIndex,
};
use gradus_core::{DType, Dims, Scalar};

use super::reductions::{FOLDS, folded, ordered};
use crate::array::Array;
use crate::case::Case;
use crate::definitions::single;
use crate::random::{Random, awkward};

fn any(random: &mut Random, dtype: DType, shape: &[usize]) -> Array {
    random.view(dtype, shape, awkward(dtype))
}

pub fn contiguous(random: &mut Random) -> Option<Case> {
    let (dtype, shape) = (random.dtype(), random.shape(0));
    Case::exact(Contiguous, [any(random, dtype, &shape)])
}

pub fn pad(random: &mut Random) -> Option<Case> {
    let (dtype, shape) = (random.dtype(), random.shape(0));
    let [low, high, interior] =
        [4, 4, 2].map(|end| shape.iter().map(|_| random.below(2) * random.below(end)).collect());
    Case::exact(Pad { low, high, interior }, [any(random, dtype, &shape), any(random, dtype, &[])])
}

pub fn concat(random: &mut Random) -> Option<Case> {
    let (dtype, shape) = (random.dtype(), random.shape(1));
    let axis = random.below(shape.len());
    let mut part = || {
        let size = random.size(shape[axis]);
        any(random, dtype, &shape.with(axis, size))
    };
    let mut parts = vec![part(), part(), part(), part()];
    parts.truncate(1 + random.below(4));
    Case::exact(Concat { axis }, parts)
}

pub fn source(random: &mut Random) -> Option<Case> {
    let mut shape = random.shape(1);
    let count = shape.pop()?;
    if random.one_in(3) {
        return Case::exact(Iota { count }, []);
    }
    let op =
        RandomBits { dtype: random.pick(&[DType::U32, DType::U64]), count, stream: random.below(3) as u32 };
    Case::exact(op, [random.units(DType::U64, &shape)])
}

/// Indices from `start` to below `end`, except that now and then one is just outside.
fn indices(random: &mut Random, shape: &[usize], start: i64, end: i64) -> Array {
    let faulty = random.one_in(10) || start == end;
    random.view(DType::I64, shape, |random| match faulty && (start == end || random.one_in(20)) {
        true => Scalar::Int(random.pick(&[start - 1, end, i64::MIN])),
        false => Scalar::Int(start + random.below((end - start) as usize) as i64),
    })
}

/// A shape, an axis of it, and indices along that: one for each element, or for each whole slice.
fn picks(random: &mut Random) -> (Dims, usize, Array) {
    let shape = random.shape(1);
    let axis = random.below(shape.len());
    let picked = shape.with(axis, random.size(2 * shape[axis]));
    let index = index_along(random, &picked, axis, shape[axis]);
    (shape, axis, index)
}

/// Indices into an axis of `size`, which half of the time pick whole slices.
fn index_along(random: &mut Random, shape: &Dims, axis: usize, size: usize) -> Array {
    let own =
        if random.coin() { shape.clone() } else { Dims::repeat(1, shape.len()).with(axis, shape[axis]) };
    indices(random, &own, 0, size as i64).broadcast(shape)
}

pub fn gather(random: &mut Random) -> Option<Case> {
    let ((shape, axis, index), dtype) = (picks(random), random.dtype());
    Case::exact(Gather { axis }, [any(random, dtype, &shape), index])
}

pub fn scatter(random: &mut Random) -> Option<Case> {
    scatter_of(random, false)
}

pub fn gather_scatter(random: &mut Random) -> Option<Case> {
    scatter_of(random, true)
}

fn scatter_of(random: &mut Random, gathered: bool) -> Option<Case> {
    let ((shape, axis, index), dtype) = (picks(random), random.dtype());
    let source = if gathered { shape.with(axis, random.size(2 * shape[axis])) } else { index.shape().into() };
    let fold = (!random.one_in(4)).then(|| random.pick(&FOLDS));
    let mut elements =
        |shape| folded(random, fold.unwrap_or(FOLDS[2]), dtype, shape, index.shape()[axis] + 1);
    let ((x, tolerance), (updates, _)) = (elements(&shape), elements(&source));
    if !gathered {
        return Case::new(Scatter { axis, fold }, [x, index, updates], tolerance);
    }
    let picks = index_along(random, &index.shape().into(), axis, source[axis]);
    Case::new(GatherScatter(Scatter { axis, fold }), [x, index, updates, picks], tolerance)
}

pub fn wrap_index(random: &mut Random) -> Option<Case> {
    let (shape, size) = (random.shape(0), random.size(100));
    Case::exact(WrapIndex { size }, [indices(random, &shape, -(size as i64), size as i64)])
}

pub fn sort(random: &mut Random) -> Option<Case> {
    let (dtype, shape) = (random.dtype(), random.shape(1));
    let axis = random.below(shape.len());
    let count = if random.coin() { shape[axis] } else { random.size(shape[axis]) };
    let op = Sort { axis, descending: random.coin(), count, indices: random.coin() };
    Case::exact(op, [ordered(random, dtype, &shape)])
}

pub fn search_sorted(random: &mut Random) -> Option<Case> {
    let (dtype, shape) = (random.dtype(), random.shape(1));
    let (axis, count) = (shape.len() - 1, random.size(200));
    let rows = ordered(random, dtype, &shape.with(axis, count.min(2 * shape[axis])));
    let sort = Sort { axis, descending: false, count: rows.shape()[axis], indices: false };
    let sorted = random.relaid(&single(sort, &[rows]).ok()?);
    Case::exact(SearchSorted { right: random.coin() }, [sorted, ordered(random, dtype, &shape)])
}
