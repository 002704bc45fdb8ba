//! Every operation that a tensor function is made of, with its exact meaning.
//!
//! *Primitives* are the least that a backend needs. *Composites* are defined by `gradus` in terms of
//! other operations, and a backend implements one only to be faster. *Views* rearrange strides and
//! never reach a backend.
//!
//! Nothing here promotes or broadcasts: casts and broadcasts are operations of their own. Unless an
//! operation says otherwise its inputs share one dtype, integers wrap, halves are computed in `f32`
//! and rounded once, and long sums are blocked or pairwise. An attribute struct never gains a field, since a
//! backend that ignored it would give wrong numbers. A new meaning is a new operation, which older backends decline.

mod check;
mod conv;
mod elementwise;
mod extension;
mod fused;
mod indexing;
mod linalg;
mod matmul;
mod movement;
mod nn;
mod quantized;
mod recurrent;
mod reduce;
mod source;
mod view;
mod window;

use std::fmt::Debug;
use std::hash::{Hash, Hasher};

pub use conv::{Conv, ConvAxis, ConvRole};
pub use elementwise::{Activation, ActivationGrad, Binary, Cast, Compare, Select, Unary};
pub use extension::{Extension, ExtensionOp};
pub use fused::{Fused, FusedProgram, Step};
pub use indexing::{Gather, GatherScatter, Scatter, SearchSorted, Sort, WrapIndex};
pub use linalg::{Fft, Linalg};
pub use matmul::{Linear, Matmul, Precision};
pub use movement::{Concat, Contiguous, Pad, Transfer};
pub use nn::{
    AdamW, Attention, AttentionGrad, BatchNorm, BatchNormGrad, CrossEntropy, CrossEntropyGrad, LayerNorm,
    LayerNormGrad, Softmax, SoftmaxGrad,
};
pub use quantized::{Dequantize, Quantization, Quantize, QuantizedMatmul};
pub use recurrent::{Lstm, LstmGrad};
pub use reduce::{ArgReduce, Cumulative, Extreme, Fold, Reduce};
pub use source::{Iota, RandomBits};
pub use view::{SliceAxis, Split, View};
pub use window::{WindowAxis, WindowReduce, WindowScatter};

use crate::{Few, Result, Spec};

/// A floating-point attribute, compared and hashed by its bits.
#[derive(Clone, Copy)]
pub struct Float(pub f64);

impl PartialEq for Float {
    fn eq(&self, other: &Self) -> bool {
        self.0.to_bits() == other.0.to_bits()
    }
}

impl Eq for Float {}

impl Hash for Float {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

impl Debug for Float {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

/// The shape rule of one kind of operation.
trait Infer {
    fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>>;
}

/// Calls a macro with the name of every variant of [`Op`], each of which holds the type of that name.
/// Matching through it makes a missing kind a compile error.
#[doc(hidden)]
#[macro_export]
macro_rules! op_kinds {
    ($then:ident) => {
        $then! {
            View Split Contiguous Pad Concat Transfer Iota RandomBits
            Unary Binary Compare Select Cast Reduce ArgReduce Cumulative
            Matmul Conv Gather Scatter WrapIndex Sort SearchSorted Fft Linalg
            Activation ActivationGrad Linear GatherScatter WindowReduce WindowScatter
            Softmax SoftmaxGrad LayerNorm LayerNormGrad BatchNorm BatchNormGrad
            Attention AttentionGrad CrossEntropy CrossEntropyGrad Lstm LstmGrad AdamW
            Quantize Dequantize QuantizedMatmul Fused Extension
        }
    };
}

macro_rules! define_op {
    ($($kind:ident)*) => {
        /// An operation with its attributes.
        #[derive(Clone, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($kind), "`].")] $kind($kind),)*
        }

        $(impl From<$kind> for Op {
            #[inline]
            fn from(attributes: $kind) -> Op {
                Op::$kind(attributes)
            }
        })*

        impl Debug for Op {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self { $(Op::$kind(op) => op.fmt(f),)* }
            }
        }

        impl Op {
            fn kind(&self) -> &'static str {
                match self { $(Op::$kind(_) => stringify!($kind),)* }
            }

            fn shape_rule(&self) -> &dyn Infer {
                match self { $(Op::$kind(op) => op,)* }
            }
        }
    };
}

op_kinds!(define_op);

impl Op {
    /// Checks the inputs, and gives the dtype and shape of each output.
    pub fn infer(&self, inputs: &[&Spec]) -> Result<Few<Spec>> {
        let outputs = self.shape_rule().infer(inputs)?;
        outputs.iter().try_for_each(Spec::check)?;
        Ok(outputs)
    }

    /// A short name for messages and profiles, such as `exp` or `layer_norm`.
    pub fn name(&self) -> String {
        let words = match self {
            Op::Extension(op) => return op.0.name().to_owned(),
            Op::Reduce(op) => format!("{:?}", op.fold),
            Op::View(_)
            | Op::Unary(_)
            | Op::Binary(_)
            | Op::Compare(_)
            | Op::Activation(_)
            | Op::Linalg(_) => {
                format!("{self:?}")
            }
            _ => self.kind().to_owned(),
        };
        let mut name = String::new();
        for letter in words.chars().take_while(char::is_ascii_alphanumeric) {
            if letter.is_ascii_uppercase() && !name.is_empty() {
                name.push('_');
            }
            name.push(letter.to_ascii_lowercase());
        }
        name
    }

    /// Whether each output element depends only on the input elements at its own index.
    #[inline]
    pub fn is_elementwise(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Unary(_) | Binary(_) | Compare(_) | Select(_) | Cast(_) | Activation(_) | ActivationGrad(_)
        )
    }

    /// Whether the values of the inputs, and not only their specs, can make this an error.
    pub fn can_fail(&self, inputs: &[&Spec]) -> bool {
        use Op::*;
        match self {
            Binary(op) => op.can_fail(inputs[0].dtype),
            Gather(_) | Scatter(_) | GatherScatter(_) | WrapIndex(_) => true,
            CrossEntropy(_) | CrossEntropyGrad(_) => true,
            Linalg(_) | Extension(_) | Transfer(_) => true,
            _ => false,
        }
    }
}
