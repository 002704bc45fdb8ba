//! An optimized graph, with a program for each layout of its inputs.

use std::sync::{Arc, Mutex, PoisonError};

use gradus_core::Result;

use super::program::Program;
use super::replay::Arena;
use super::{fuse::fuse, gathers::join_gathers, lower::lower, order::update_last, simplify::simplify};
use crate::graph::Graph;
use crate::{Tensor, Var};

/// How many layouts of the inputs are kept. Another costs new kernels, but no new trace.
const LAYOUTS: usize = 8;

pub(crate) struct Executable {
    graph: Graph,
    /// Each output that a `Var` receives, with the input that holds that `Var`'s old value.
    updates: Vec<(usize, usize)>,
    /// The inputs that are likely to be the same on every call.
    steady: Vec<usize>,
    programs: Mutex<Vec<Arc<Program>>>,
}

impl Executable {
    pub fn new(graph: &Graph, updates: Vec<(usize, usize)>, steady: Vec<usize>) -> Executable {
        let mut graph = fuse(&join_gathers(simplify(graph)));
        update_last(&mut graph, &updates);
        Executable { graph, updates, steady, programs: Mutex::default() }
    }

    pub(super) fn program(&self, inputs: &[Tensor]) -> Result<Arc<Program>> {
        let programs = || self.programs.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(program) = programs().iter().rev().find(|program| program.takes(inputs)) {
            return Ok(program.clone());
        }
        let program = Arc::new(lower(&self.graph, inputs, &self.updates, &self.steady)?);
        let mut programs = programs();
        if programs.len() == LAYOUTS {
            programs.remove(0);
        }
        programs.push(program.clone());
        Ok(program)
    }

    /// Runs on plain inputs, and stores the last outputs in `vars`. It uses `arena` if that fits, and leaves
    /// there the one that it used.
    pub fn run(&self, inputs: Vec<Tensor>, vars: &[Var], arena: &mut Option<Arena>) -> Result<Vec<Tensor>> {
        let program = self.program(&inputs)?;
        let fitting = arena.take().filter(|arena| Arc::ptr_eq(&arena.program, &program));
        let mut used = fitting.map_or_else(|| Arena::new(program), Ok)?;
        let outputs = used.run(inputs, vars)?;
        *arena = Some(used);
        Ok(outputs)
    }
}
