//! The right results: the reference backend's for a primitive, and plain loops in `f64` for a composite.

mod attention;
mod lstm;
mod nn;
mod window;

use gradus_core::op::{Binary, FusedProgram, Gather, Matmul};
use gradus_core::{DType, Op, Result, Spec, bail};
use gradus_reference::ReferenceBackend;

use crate::array::Array;
use crate::launch::{Prepared, infer};

pub fn run(op: &Op, inputs: &[Array]) -> Result<Vec<Array>> {
    let specs = infer(op, inputs)?;
    let values = match op {
        Op::Fused(group) => return fused(&group.0, inputs),
        Op::Linear(op) => {
            return linear(Matmul { output: DType::F64, precision: op.precision }, inputs, &specs[0]);
        }
        Op::GatherScatter(op) => {
            let updates = single(Gather { axis: op.0.axis }, &inputs[2..])?;
            return run(&op.0.into(), &[inputs[0].clone(), inputs[1].clone(), updates]);
        }
        Op::WindowReduce(op) => return Ok(vec![window::reduce(op, &inputs[0], &specs[0])]),
        Op::WindowScatter(op) => return Ok(vec![window::scatter(op, &inputs[0], &inputs[1])]),
        Op::Activation(op) => vec![nn::activation(*op, &inputs[0])?],
        Op::ActivationGrad(op) => vec![nn::activation_grad(*op, inputs)?],
        Op::Softmax(op) => vec![nn::softmax(op, &inputs[0])],
        Op::SoftmaxGrad(op) => vec![nn::softmax_grad(&op.0, inputs)],
        Op::LayerNorm(op) => nn::Norm::layer(op, &inputs[0]).forward(inputs),
        Op::LayerNormGrad(op) => nn::Norm::layer(&op.0, &inputs[1]).backward(inputs),
        Op::BatchNorm(op) => nn::Norm::batch(op, &inputs[0]).forward(inputs),
        Op::BatchNormGrad(op) => nn::Norm::batch(&op.0, &inputs[1]).backward(inputs),
        Op::CrossEntropy(op) => nn::cross_entropy(op, inputs)?,
        Op::CrossEntropyGrad(op) => vec![nn::cross_entropy_grad(&op.0, inputs)?],
        Op::AdamW(op) => nn::adamw(op, inputs),
        Op::Attention(op) => attention::forward(op, inputs),
        Op::AttentionGrad(op) => attention::backward(&op.0, inputs),
        Op::Lstm(_) => lstm::forward(inputs),
        Op::LstmGrad(_) => lstm::backward(inputs),
        _ => match Prepared::new(&ReferenceBackend::new(), op, inputs)? {
            Some(primitive) => return primitive.launch(&[]),
            None => bail!(Unsupported, "{op:?} has no definition"),
        },
    };
    Ok(specs.iter().zip(values).map(|(spec, values)| Array::dense(spec, values)).collect())
}

/// The only output.
pub fn single(op: impl Into<Op>, inputs: &[Array]) -> Result<Array> {
    Ok(run(&op.into(), inputs)?.swap_remove(0))
}

fn widened(x: &Array) -> Array {
    Array::dense(&x.spec.with_dtype(DType::F64), x.values())
}

fn linear(matmul: Matmul, inputs: &[Array], output: &Spec) -> Result<Vec<Array>> {
    let product = single(matmul, &[widened(&inputs[0]), widened(&inputs[1])])?;
    let bias = Array::dense(&product.spec, inputs[2].values().into_iter().cycle());
    Ok(vec![Array::dense(output, single(Binary::Add, &[product, bias])?.values())])
}

fn fused(group: &FusedProgram, inputs: &[Array]) -> Result<Vec<Array>> {
    let specs = group.value_specs(&inputs.iter().map(|input| &input.spec).collect::<Vec<_>>())?;
    let mut values = inputs.to_vec();
    if let Some(producer) = &group.producer {
        values.push(single(producer.clone(), &inputs[..2])?);
    }
    for step in &group.steps {
        let shape = if let Op::Reduce(_) = step.op { &group.shape } else { &specs[values.len()].shape };
        let args: Vec<_> = step.args.iter().map(|&arg| values[arg].broadcast(shape)).collect();
        values.push(single(step.op.clone(), &args)?);
    }
    Ok(group.outputs.iter().map(|&value| values[value].clone()).collect())
}
