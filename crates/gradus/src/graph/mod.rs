//! Functions as data: what `compile` optimizes, and what loops, branches and checkpoints hold.

mod derive;
mod detach;
mod extension;
mod trace;

use gradus_core::{Dims, Few, Op, Result, Spec, op};

use crate::dispatch::apply_on;
use crate::error::{Site, at_site};
use crate::{Device, Tensor, observe};
pub(crate) use derive::{chosen, fill, until_stable};
pub(crate) use detach::Detach;
pub(crate) use extension::{Inline, NativeOp, has_effects, native, native_of};
pub(crate) use trace::{Hidden, Traced, Tracing, innermost_trace, trace};

/// The position of a value in [`Graph::values`].
pub(crate) type ValueId = usize;

#[derive(Clone)]
pub(crate) struct Value {
    pub spec: Spec,
    pub device: Device,
    /// Its plain values, if they were known while tracing.
    pub constant: Option<Tensor>,
    /// The size of an axis that all its elements are known to be indices into.
    pub indexes: Option<usize>,
}

impl Value {
    pub fn new(spec: Spec, device: Device) -> Value {
        Value { spec, device, constant: None, indexes: None }
    }

    pub fn like(x: &Tensor) -> Value {
        Value::new(x.spec().clone(), x.device())
    }

    pub fn zeros(&self) -> Tensor {
        Tensor::uniform(0, self.spec.clone(), self.device)
    }
}

#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    pub device: Device,
    pub inputs: Dims,
    pub outputs: Dims,
    pub site: Option<Site>,
}

/// A pure function from tensors to tensors. Each node comes after those that it reads.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
}

impl Graph {
    pub fn add_value(&mut self, value: Value) -> ValueId {
        self.values.push(value);
        self.values.len() - 1
    }

    /// Appends an operation whose outputs have these specs.
    pub fn add_node(
        &mut self,
        device: Device,
        op: &Op,
        inputs: Dims,
        specs: Few<Spec>,
        site: Option<Site>,
    ) -> Dims {
        let value = |(index, spec)| {
            let device = match op {
                Op::Transfer(op::Transfer(runtime)) => Device(runtime),
                _ => native_of(op).and_then(|op| op.output_device(index)).unwrap_or(device),
            };
            self.add_value(Value { indexes: self.indexes(op, &inputs, index), ..Value::new(spec, device) })
        };
        let outputs: Dims = specs.into_iter().enumerate().map(value).collect();
        self.nodes.push(Node { op: op.clone(), device, inputs, outputs: outputs.clone(), site });
        outputs
    }

    /// [`Value::indexes`] for an output of an operation.
    fn indexes(&self, op: &Op, inputs: &[ValueId], output: usize) -> Option<usize> {
        let x = &self.values[*inputs.first()?];
        match op {
            Op::WrapIndex(wrap) => Some(wrap.size),
            Op::Sort(sort) if output == 1 => Some(x.spec.shape[sort.axis]),
            Op::View(op::View::Bitcast(_)) => None,
            Op::View(_) | Op::Split(_) | Op::Contiguous(_) | Op::Gather(_) => x.indexes,
            _ => None,
        }
    }

    pub fn specs(&self, values: &[ValueId]) -> Few<&Spec> {
        values.iter().map(|&value| &self.values[value].spec).collect()
    }

    /// Zeros like each of `values`.
    pub fn zeros(&self, values: &[ValueId]) -> Vec<Tensor> {
        values.iter().map(|&value| self.values[value].zeros()).collect()
    }

    pub fn can_fail(&self, node: &Node) -> bool {
        if let Op::Gather(op::Gather { axis })
        | Op::Scatter(op::Scatter { axis, .. })
        | Op::GatherScatter(op::GatherScatter(op::Scatter { axis, .. })) = node.op
        {
            let may_miss = |&[x, index]: &[ValueId; 2]| {
                self.values[index].indexes.is_none_or(|size| size > self.values[x].spec.shape[axis])
            };
            return node.inputs.as_chunks().0.iter().any(may_miss);
        }
        match native_of(&node.op) {
            Some(op) => op.can_fail(),
            None => node.op.can_fail(&self.specs(&node.inputs)),
        }
    }

    /// Whether the values of the inputs can make it an error.
    pub fn is_fallible(&self) -> bool {
        self.nodes.iter().any(|node| self.can_fail(node))
    }

    pub fn has_effects(&self) -> bool {
        self.nodes.iter().any(|node| has_effects(&node.op))
    }

    /// How many times each value is read, by a node or as an output.
    pub fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        let reads = self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.outputs);
        reads.for_each(|&value| counts[value] += 1);
        counts
    }

    /// Drops what no output needs. An operation that can fail stays, so that it fails as it would eagerly.
    pub fn prune(&mut self) {
        let mut live = vec![false; self.values.len()];
        self.outputs.iter().for_each(|&value| live[value] = true);
        let mut kept = Vec::new();
        while let Some(node) = self.nodes.pop() {
            if node.outputs.iter().any(|&value| live[value]) || self.can_fail(&node) {
                node.inputs.iter().for_each(|&value| live[value] = true);
                kept.push(node);
            }
        }
        kept.reverse();
        self.nodes = kept;
        self.values
            .iter_mut()
            .zip(live)
            .filter(|(_, live)| !live)
            .for_each(|(value, _)| value.constant = None);
    }

    /// Applies the operations one by one, so that the running transforms see them. Each value is freed
    /// after its last use.
    pub fn run(&self, inputs: impl IntoIterator<Item = Tensor>) -> Result<Vec<Tensor>> {
        let mut uses = self.use_counts();
        let mut values: Vec<Option<Tensor>> =
            self.values.iter().map(|value| value.constant.clone()).collect();
        self.inputs.iter().zip(inputs).for_each(|(&value, x)| values[value] = Some(x));
        let mut take = |values: &mut [Option<Tensor>], value: ValueId| {
            uses[value] -= 1;
            let x = if uses[value] == 0 { values[value].take() } else { values[value].clone() };
            x.expect("a value is computed before it is read")
        };
        for (index, node) in self.nodes.iter().enumerate() {
            let inputs: Few<Tensor> = node.inputs.iter().map(|&value| take(&mut values, value)).collect();
            let outputs =
                at_site(node.site, || apply_on(node.device, &node.op, &inputs.iter().collect::<Few<_>>()));
            let outputs = outputs.map_err(|error| Site::blame(node.site, error))?;
            node.outputs.iter().zip(outputs).for_each(|(&value, y)| values[value] = Some(y));
            drop(inputs);
            if self.nodes.get(index + 1).is_none_or(|next| next.site != node.site) {
                observe::report_nan()?;
            }
        }
        Ok(self.outputs.iter().map(|&value| take(&mut values, value)).collect())
    }
}
