//! `Scatter`, and `GatherScatter`, which differs in where it finds each update.
//!
//! Each element of the output belongs to one task, which applies its updates in order. So the result does
//! not depend on how the work is shared, and the sharing may follow the number of threads.

use std::ops::Range;

use gradus_core::layout::dense_in_order;
use gradus_core::op::{Fold, Scatter};
use gradus_core::{DType, Input, Strides, bf16, c128, f16};

use super::accumulate::{Combine, Sum, Widen, for_fold};
use super::gather::{LOOKAHEAD, prefetch};
use super::in_pieces;
use super::indices::IndexCheck;
use crate::copy::StridedCopy;
use crate::gemm::Address;
use crate::kernel::{Launch, Routine};
use crate::simd::dispatch;
use crate::threads::{parallel_for, thread_count};
use crate::walk::{Axis, Walk, memory_order, piece};

/// The moves that are collected before they are applied.
const BATCH: usize = 1024;
/// Fewer updates than this are not worth a task.
const TASK_UPDATES: usize = 1 << 14;

/// Applies, for each pair of offsets in the target and the updates, one row.
type Apply = unsafe fn(target: *mut u8, updates: *const u8, moves: &[[isize; 2]], row: Axis<2>);

struct Replace;

impl<A> Combine<A> for Replace {
    #[inline(always)]
    fn combine(_: A, next: A) -> A {
        next
    }
}

fn applier(fold: Option<Fold>, dtype: DType) -> Option<Apply> {
    match (fold, dtype) {
        (Some(Fold::Sum), DType::F32) => Some(add::<f32>),
        (Some(Fold::Sum), DType::F64) => Some(add::<f64>),
        (Some(fold), _) => for_fold!(apply as Apply, dtype, fold, f32, c64),
        (None, _) => Some(match dtype.size() {
            1 => apply::<u8, u8, Replace>,
            2 => apply::<u16, u16, Replace>,
            4 => apply::<u32, u32, Replace>,
            8 => apply::<u64, u64, Replace>,
            _ => apply::<c128, c128, Replace>,
        }),
    }
}

pub fn prepare(op: &Scatter, inputs: &[Input]) -> Option<Routine> {
    let (x, index, updates) = (inputs[0], inputs[1], inputs[2]);
    let (shape, dtype, count) = (&x.spec.shape, x.spec.dtype, x.spec.numel());
    let order = memory_order(shape, [x.strides].into_iter());
    let strides = dense_in_order(shape, order.iter().copied());
    let copy = StridedCopy::new(shape, x.strides, &strides, dtype.size());
    let check = IndexCheck::new(&index, 0..shape[op.axis] as i64);
    let picks = inputs.get(3);
    let check_picks = picks.map(|picks| IndexCheck::new(picks, 0..updates.spec.shape[op.axis] as i64));
    let (target_strides, along) = (strides.with(op.axis, 0), updates.strides[op.axis]);
    let update_strides =
        Strides::from(updates.strides).with(op.axis, if picks.is_some() { 0 } else { along });
    let axes = order.iter().map(|&axis| Axis {
        size: index.spec.shape[axis],
        strides: [
            target_strides[axis],
            update_strides[axis],
            index.strides[axis],
            picks.map_or(0, |picks| picks.strides[axis]),
        ],
    });
    let indexed = Axis { size: shape[op.axis], strides: [strides[op.axis]] };
    let (tasks, apply) =
        (Task::share(&Walk::from_axes(axes), indexed, picks.map(|_| along)), applier(op.fold, dtype)?);
    let widened = dtype.is_half() && op.fold.is_some();
    let convert = if dtype == DType::F16 { convert::<f16> } else { convert::<bf16> };

    let routine = Routine::new(move |launch| {
        // SAFETY: all was planned for these views, and no index is used before all are checked.
        unsafe {
            check_picks.iter().try_for_each(|check| check.run(launch.input(3)))?;
            check.run(launch.input(1))?;
            if launch.inputs[0] != launch.outputs[0] {
                copy.run(launch.input(0), launch.output(0));
            }
            if widened {
                convert(launch, count, true);
            }
            parallel_for(tasks.len(), |task| {
                tasks[task].run(launch, if widened { launch.scratch } else { launch.outputs[0] }, apply);
            });
            if widened {
                convert(launch, count, false);
            }
        }
        Ok(())
    });
    let routine = routine.with_scratch(if widened { 4 * count } else { 0 }).with_output_strides(0, strides);
    Some(routine.overwriting(|_, input| input == 0))
}

/// Copies the output to the scratch as `f32`, or back.
unsafe fn convert<T: Widen<f32>>(launch: &Launch, count: usize, widen: bool) {
    in_pieces(count, 1 << 14, &|range| {
        let (narrow, wide) = (launch.output::<T>(0), launch.scratch::<f32>());
        // SAFETY: both hold `count` elements, and each task has its own range.
        range.for_each(|i| unsafe {
            if widen {
                *wide.add(i) = (*narrow.add(i)).widen()
            } else {
                *narrow.add(i) = T::narrow(*wide.add(i))
            }
        });
    });
}

/// A part of the updates, no two of which meet in the output.
struct Task {
    /// The starts of the rows in the target, the updates, the index and the picks, counted from `first`.
    walk: Walk<4>,
    first: [isize; 4],
    /// What one index moves; a single element unless the index repeats along the fastest axis.
    row: Axis<2>,
    /// The indices that this task answers for.
    owned: Range<i64>,
    /// The stride of the target along the indexed axis.
    jump: isize,
    /// That of the updates, if they are picked.
    pick_jump: Option<isize>,
}

impl Task {
    fn share(updates: &Walk<4>, indexed: Axis<1>, pick_jump: Option<isize>) -> Vec<Task> {
        let mut axes = updates.axes().to_vec();
        let row = axes.pop_if(|axis| axis.strides[2..] == [0, 0] && axis.strides[0] != 0);
        let row = row
            .map_or(Axis { size: 1, strides: [0; 2] }, |Axis { size, strides: [target, updates, ..] }| {
                Axis { size, strides: [target, updates] }
            });
        let task = |axes: &[Axis<4>], first, owned: Range<usize>| Task {
            walk: Walk::from_axes(axes.iter().copied()),
            first,
            row,
            owned: owned.start as i64..owned.end as i64,
            jump: indexed.strides[0],
            pick_jump,
        };
        let wanted = thread_count().min(updates.count() / TASK_UPDATES).max(1);
        // An axis along which the target moves keeps its parts apart, whatever the indices are.
        let free = axes.iter().position(|axis| axis.strides[0] != 0 && axis.size >= 4 * wanted);
        let parts = |size: usize| (0..wanted).map(move |part| piece(part, size.div_ceil(wanted), size));
        match free {
            Some(free) => {
                let whole = axes[free];
                let part = |range: Range<usize>| {
                    axes[free].size = range.len();
                    task(&axes, whole.strides.map(|stride| stride * range.start as isize), 0..indexed.size)
                };
                parts(whole.size).map(part).collect()
            }
            // Every task reads all the indices then, which only rows repay.
            None if row.size >= 8 => parts(indexed.size).map(|owned| task(&axes, [0; 4], owned)).collect(),
            None => vec![task(&axes, [0; 4], 0..indexed.size)],
        }
    }

    unsafe fn run(&self, launch: &Launch, target: *mut u8, apply: Apply) {
        let (mut moves, mut count) = ([[0; 2]; BATCH], 0);
        let (index, updates) = (launch.input::<i64>(1), launch.input(2));
        let picks = self.pick_jump.map(|jump| (launch.input::<i64>(3), jump));
        // SAFETY: the caller has checked the indices, so every move lies in its view.
        unsafe {
            self.walk.for_each(0..self.walk.count(), |[to, from, at, pick]| {
                let from = from
                    + picks.map_or(0, |(picks, jump)| *picks.offset(self.first[3] + pick) as isize * jump);
                let index = *index.offset(self.first[2] + at);
                moves[count] = [self.first[0] + to + index as isize * self.jump, self.first[1] + from];
                count += usize::from((index >= self.owned.start) & (index < self.owned.end));
                if count == BATCH {
                    apply(target, updates, &moves, self.row);
                    count = 0;
                }
            });
            apply(target, updates, &moves[..count], self.row);
        }
    }
}

/// Sums of floats, which gradients are made of, get the widest vectors.
unsafe fn add<T: Widen<T>>(target: *mut u8, updates: *const u8, moves: &[[isize; 2]], row: Axis<2>)
where
    Sum: Combine<T>,
{
    // SAFETY: the caller vouches for the moves.
    dispatch!(S => unsafe { apply::<T, T, Sum>(target, updates, moves, row) })
}

#[inline(always)]
unsafe fn apply<T: Widen<A>, A: Copy, F: Combine<A>>(
    target: *mut u8,
    updates: *const u8,
    moves: &[[isize; 2]],
    row: Axis<2>,
) {
    let (target, updates) = (target.cast::<A>(), updates.cast::<T>());
    // SAFETY: the caller vouches for the moves, and the updates lie outside the target.
    unsafe {
        let update =
            |to, from| *target.offset(to) = F::combine(*target.offset(to), (*updates.offset(from)).widen());
        if row.size == 1 {
            return moves.iter().for_each(|&[to, from]| update(to, from));
        }
        for (done, &[to, from]) in moves.iter().enumerate() {
            if row.strides != [1, 1] {
                (0..row.size as isize)
                    .for_each(|i| update(to + i * row.strides[0], from + i * row.strides[1]));
                continue;
            }
            if let Some(&[to, _]) = moves.get(done + LOOKAHEAD) {
                prefetch(target.offset(to), row.size, Address::prefetch);
            }
            // Updates are read once, so they come from farther off.
            if let Some(&[_, from]) = moves.get(done + 4 * LOOKAHEAD) {
                prefetch(updates.offset(from), row.size, Address::prefetch_far);
            }
            let so_far = std::slice::from_raw_parts_mut(target.offset(to), row.size);
            combine_rows::<T, A, F>(so_far, std::slice::from_raw_parts(updates.offset(from), row.size));
        }
    }
}

#[inline(always)]
fn combine_rows<T: Widen<A>, A: Copy, F: Combine<A>>(so_far: &mut [A], next: &[T]) {
    // Blocks of a known length become whole vectors, with no scalar loop for rows of ordinary widths.
    let ((blocks, rest), (next_blocks, next_rest)) = (so_far.as_chunks_mut::<16>(), next.as_chunks::<16>());
    for (block, next) in blocks.iter_mut().zip(next_blocks) {
        for i in 0..16 {
            block[i] = F::combine(block[i], next[i].widen());
        }
        // Or else the compiler vectorizes across blocks, with shuffles.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    }
    for (so_far, next) in rest.iter_mut().zip(next_rest) {
        *so_far = F::combine(*so_far, next.widen());
    }
}
