//! A scatter of gathered values, as in message passing, reads them where they are.

use std::collections::HashMap;

use gradus_core::op::{Gather, GatherScatter, View};
use gradus_core::{DType, Dims, Op, Spec};

use crate::graph::{Graph, Node, Value, ValueId};
use crate::{Device, Tensor};

type Producers = HashMap<ValueId, usize>;

pub(super) fn join_gathers(mut graph: Graph) -> Graph {
    if !graph.nodes.iter().any(|node| matches!(node.op, Op::Scatter(_))) {
        return graph;
    }
    let uses = graph.use_counts();
    let producers: Producers =
        graph.nodes.iter().enumerate().filter_map(|(at, node)| Some((*node.outputs.first()?, at))).collect();
    for at in 0..graph.nodes.len() {
        let node = &graph.nodes[at];
        let (&Op::Scatter(scatter), &[x, index, updates]) = (&node.op, &*node.inputs) else { continue };
        let Some(&earlier) = producers.get(&updates) else { continue };
        let (gather, count) = (&graph.nodes[earlier], |value: ValueId| graph.values[value].spec.numel());
        // A scatter into its own source cannot work in place, and that copy must not outweigh the gather's.
        let pays = uses[updates] == 1 && count(updates) >= count(x).max(1);
        // Only the CPU has the kernel.
        if pays && gather.op == (Gather { axis: scatter.axis }).into() && node.device == Device::cpu() {
            let inputs = Dims::from([x, index, gather.inputs[0], gather.inputs[1]]);
            (graph.nodes[at].op, graph.nodes[at].inputs) = (GatherScatter(scatter).into(), inputs);
            leave_its_check(&mut graph, earlier, scatter.axis, &producers);
        }
    }
    graph.prune();
    graph
}

/// Makes a gather pick one byte for each distinct index, so that a bad one still fails there and names that line.
fn leave_its_check(graph: &mut Graph, gather: usize, axis: usize, producers: &Producers) {
    let [source, picks] = [0, 1].map(|input| graph.nodes[gather].inputs[input]);
    let shape = |value: ValueId| &graph.values[value].spec.shape;
    let distinct = match producers.get(&picks).map(|&at| &graph.nodes[at]) {
        Some(Node { op: Op::View(View::Broadcast(all)), inputs, .. })
            if shape(inputs[0]).len() == all.len() =>
        {
            inputs[0]
        }
        _ => picks,
    };
    let [whole, picked] = [shape(distinct).with(axis, shape(source)[axis]), shape(distinct).clone()]
        .map(|shape| Tensor::uniform(0, Spec::new(DType::U8, shape), Device::cpu()));
    let output = graph.add_value(Value::like(&picked));
    let zeros = graph.add_value(Value { constant: Some(whole.clone()), ..Value::like(&whole) });
    let node = &mut graph.nodes[gather];
    (node.inputs, node.outputs) = (Dims::from([zeros, distinct]), Dims::one(output));
}
