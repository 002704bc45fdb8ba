//! The rules of gather and scatter.

use op::{Fold, Gather, GatherScatter, Scatter, WrapIndex};

use crate::ops::prelude::*;

fn gather(axis: usize, x: &Tensor, index: &Tensor) -> Tensor {
    run(Gather { axis }, &[x, index])
}

fn scatter(axis: usize, fold: Option<Fold>, x: &Tensor, index: &Tensor, updates: &Tensor) -> Tensor {
    run(Scatter { axis, fold }, &[x, index, updates])
}

impl Rules for Gather {
    fn slope(&self, _: usize) -> Slope {
        Reads::inputs([1]).into()
    }

    fn vjp(&self, step: &Backward<'_>) -> Partials {
        step.each(|_| scatter(self.axis, Some(Fold::Sum), &step.input_zeros(0), step.input(1), step.g()))
    }

    fn jvp(&self, step: &Forward<'_>) -> Partials {
        step.linear()
    }

    fn batch(&self, batch: &Batch<'_>) -> Option<Few<Tensor>> {
        let (axis, &[x, index]) = (self.axis, &*batch.inputs) else { unreachable!("it has two inputs") };
        if batch.batched[0] {
            return batch.run(Gather { axis: axis + 1 });
        }
        // A table that the lanes share stays one table, and so does its gradient.
        let picked = gather(axis, x, &index.movedim(0, axis).flatten([axis, axis + 1]));
        Some(Few::one(picked.unflatten(axis, [batch.size, index.dim(axis + 1)]).movedim(axis, 0)))
    }
}

/// Which updates are the last to reach their place in a tensor of `shape`.
fn survivors(axis: usize, shape: &[usize], index: &Tensor) -> Tensor {
    let turns = Tensor::iota(index.dim(axis), index.device()).spread_along(axis, index.shape());
    gather(axis, &scatter(axis, None, &index.uniform_shaped(0, shape), index, &turns), index).eq(turns)
}

/// For each update, the product of the others that reach its place in a tensor of `shape`.
fn product_of_others(axis: usize, shape: &[usize], index: &Tensor, updates: &Tensor) -> Tensor {
    let at_each_place = |fold: Fold, values: &Tensor| {
        let start = values.uniform_shaped(fold.identity(values.dtype()), shape);
        gather(axis, &scatter(axis, Some(fold), &start, index, values), index)
    };
    let sum_of_others = |values: Tensor| at_each_place(Fold::Sum, &values) - values;
    let is_zero = updates.eq(0);
    let nonzero = is_zero.if_else(1, updates);
    // Zeros cannot be divided out. A lone one stays a factor, so that the next derivative sees it.
    let zero_count = sum_of_others(is_zero.cast(DType::I64));
    let zeros = zero_count.eq(1).if_else(sum_of_others(is_zero.if_else(updates, 0)), zero_count.eq(0));
    at_each_place(Fold::Prod, &nonzero) / nonzero * zeros
}

impl Composite for GatherScatter {
    fn define(&self, inputs: &[&Tensor]) -> Few<Tensor> {
        Few::one(run(self.0, &[inputs[0], inputs[1], &gather(self.0.axis, inputs[2], inputs[3])]))
    }
}

impl Rules for Scatter {
    fn slope(&self, wrt: usize) -> Slope {
        match self.fold {
            Some(Fold::Sum) if wrt == 0 => Reads::NOTHING,
            None | Some(Fold::Sum) => Reads::inputs([1]),
            Some(Fold::Prod) if wrt == 0 => Reads::inputs([1, 2]),
            Some(Fold::Prod) => Reads::ALL_INPUTS,
            Some(_) => Reads::ALL_INPUTS.and(Reads::ALL_OUTPUTS),
        }
        .into()
    }

    fn vjp(&self, step: &Backward<'_>) -> Partials {
        let (axis, g, index) = (self.axis, step.g(), || step.input(1));
        let for_updates = |x: &Tensor| gather(axis, x, index());
        match self.fold {
            None => step.each(|wrt| match wrt {
                0 => scatter(axis, None, g, index(), &step.input_zeros(2)),
                _ => survivors(axis, g.shape(), index()).if_else(for_updates(g), 0),
            }),
            Some(Fold::Sum) => step.each(|wrt| if wrt == 0 { g.clone() } else { for_updates(g) }),
            Some(Fold::Prod) => step.each(|wrt| match wrt {
                0 => scatter(axis, self.fold, g, index(), &step.input(2).conj()),
                _ => {
                    let others = product_of_others(axis, g.shape(), index(), step.input(2));
                    for_updates(&(g * step.input(0).conj())) * others.conj()
                }
            }),
            Some(_) => {
                let (y, wide) = (step.output(0), g.dtype().accumulator());
                let kept = step.input(0).eq(y) | step.input(0).isnan();
                let chosen = step.input(2).eq(for_updates(y)) | step.input(2).isnan();
                let ties = scatter(axis, Some(Fold::Sum), &kept.cast(wide), index(), &chosen.cast(wide));
                let share = (g / ties).cast(g.dtype());
                step.each(|wrt| {
                    if wrt == 0 { kept.if_else(&share, 0) } else { chosen.if_else(for_updates(&share), 0) }
                })
            }
        }
    }

    fn jvp(&self, step: &Forward<'_>) -> Partials {
        if matches!(self.fold, None | Some(Fold::Sum)) { step.linear() } else { step.by_transposing() }
    }

    fn batch(&self, batch: &Batch<'_>) -> Option<Few<Tensor>> {
        batch.run(Scatter { axis: self.axis + 1, ..*self })
    }
}

impl Rules for WrapIndex {
    no_derivative!();

    fn batch(&self, batch: &Batch<'_>) -> Option<Few<Tensor>> {
        batch.run_unchanged()
    }
}
