//! How the cases of each family of operations are drawn.

mod elementwise;
mod fused;
mod indexing;
mod linalg;
mod nn;
mod products;
mod reductions;

use crate::case::Case;
use crate::random::Random;

pub struct Family {
    pub name: &'static str,
    /// The cases in a round.
    pub cases: usize,
    /// `None` asks for another draw.
    pub draw: fn(&mut Random) -> Option<Case>,
}

macro_rules! families {
    ($($module:ident: $($name:ident * $cases:literal),*;)*) => {
        &[$($(Family { name: stringify!($name), cases: $cases, draw: $module::$name },)*)*]
    };
}

pub static FAMILIES: &[Family] = families! {
    elementwise: unary * 8, binary * 5, compare * 1, select * 1, cast * 4, activation * 1, activation_grad * 1;
    fused: fused * 3, fused_product * 2;
    reductions: reduce * 2, arg_reduce * 1, cumulative * 1, window_reduce * 1, window_scatter * 1;
    indexing: contiguous * 1, pad * 1, concat * 1, source * 1, gather * 1, scatter * 1, wrap_index * 1;
    indexing: gather_scatter * 1, sort * 1, search_sorted * 1;
    products: matmul * 1, linear * 1, conv * 1;
    linalg: fft * 1, linalg * 2;
    nn: softmax * 1, layer_norm * 1, batch_norm * 1, attention * 1, cross_entropy * 1, adamw * 1;
    nn: lstm * 1;
};
