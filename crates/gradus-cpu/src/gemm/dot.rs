//! Products with few rows and a `b` of dense columns, such as `x w^T`, as dot products.
//!
//! They are bound by reading `b`, so it is read once, where it lies, and halves are widened in registers.

// The indices are constants once the loops are unrolled, which keeps the arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::pack::{Stored, Wide};
use super::{Block, plain};
use crate::simd::{Simd, Vector, dispatch};

const COLUMNS: usize = 4;
/// The bytes by which each column's prefetch leads it.
const AHEAD: isize = 512;

/// `block` has one segment, and the rows of its `a` are dense.
pub unsafe fn multiply<E: Stored>(block: &Block) {
    // SAFETY: passed on to the caller.
    dispatch!(S => unsafe { sweep::<S, E>(block) });
}

#[inline(always)]
unsafe fn sweep<S: Simd, E: Stored>(block: &Block) {
    // A column ends before the processor has noticed a stream. So a tile's columns lie far apart, and each goes on
    // where one of the last tile's ended.
    let apart = block.columns.div_ceil(COLUMNS);
    for column in 0..apart {
        let mut row = 0;
        while row < block.rows {
            // SAFETY: the caller vouches for the block, and the tile starts inside it.
            row += unsafe {
                match block.rows - row {
                    1 => tile::<S, E, 1>(block, row, column, apart),
                    3.. if const { Wide::<S, E>::REGISTERS >= 32 } => {
                        tile::<S, E, 4>(block, row, column, apart)
                    }
                    _ => tile::<S, E, 2>(block, row, column, apart),
                }
            };
        }
    }
}

/// Returns `ROWS`. Rows and columns beyond the block's end repeat its last, and are not stored.
#[inline(always)]
unsafe fn tile<S: Simd, E: Stored, const ROWS: usize>(
    block: &Block,
    row: usize,
    column: usize,
    apart: usize,
) -> usize {
    let (lanes, size) = (Wide::<S, E>::LANES, size_of::<E>() as isize);
    let (mut a, mut b) = ([block.b.start.get::<E::Real>(); ROWS], [block.b.start; COLUMNS]);
    for i in 0..ROWS {
        a[i] = block.a.at((row + i).min(block.rows - 1)).get();
    }
    for j in 0..COLUMNS {
        b[j] = block.b.at(0, (column + j * apart).min(block.columns - 1)).start;
    }
    let (whole, tail) = (block.depth / lanes * lanes, block.depth % lanes);
    let mut sums = [[Wide::<S, E>::zero(); COLUMNS]; ROWS];
    let mut totals = [[E::Real::default(); COLUMNS]; ROWS];
    // SAFETY: the caller vouches for `depth` elements of each row and column, and for `c`.
    unsafe {
        for k in (0..whole).step_by(lanes) {
            for j in 0..COLUMNS {
                (b[j].step(k, size) + AHEAD).prefetch();
                let factor = E::load::<S>(b[j].step(k, size));
                for i in 0..ROWS {
                    sums[i][j] = factor.mul_add(Vector::load(a[i].add(k)), sums[i][j]);
                }
            }
        }
        if tail > 0 {
            let mut factors = [Wide::<S, E>::zero(); COLUMNS];
            for j in 0..COLUMNS {
                factors[j] = E::load_partial::<S>(b[j].step(whole, size), tail);
            }
            for i in 0..ROWS {
                let factor = Wide::<S, E>::load_partial(a[i].add(whole), tail);
                for j in 0..COLUMNS {
                    sums[i][j] = factor.mul_add(factors[j], sums[i][j]);
                }
            }
        }
        for i in 0..ROWS {
            totals[i] = sum_each(sums[i]);
        }
        for (row, totals) in (row..block.rows).zip(&totals) {
            for (column, &total) in (column..block.columns).step_by(apart).zip(totals) {
                plain::finish(block, row, column, total);
            }
        }
    }
    ROWS
}

/// The sum of each vector's lanes, sharing the shuffles between them.
#[inline(always)]
fn sum_each<V: Vector>(vectors: [V; COLUMNS]) -> [V::Elem; COLUMNS] {
    if V::LANES < COLUMNS {
        return [vectors[0].sum(), vectors[1].sum(), vectors[2].sum(), vectors[3].sum()];
    }
    // After this, lane `i` holds a part of the sum of vector `i % 4`. Each further fold doubles the runs.
    let mut mixed = fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3]));
    let run = V::LANES / COLUMNS;
    for _ in 0..run.ilog2() {
        mixed = fold(mixed, mixed);
    }
    let lanes = mixed.to_array();
    [lanes[0], lanes[run], lanes[2 * run], lanes[3 * run]]
}

/// Adds the two halves of each vector, and alternates the results.
#[inline(always)]
fn fold<V: Vector>(a: V, b: V) -> V {
    let (low, high) = a.interleave(b);
    low + high
}
