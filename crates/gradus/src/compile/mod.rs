//! `compile`: trace, optimize, plan memory, replay.

mod executable;
mod fuse;
mod gathers;
mod group;
mod lower;
mod memory;
mod order;
mod plan;
mod program;
mod recorded;
mod replay;
mod signature;
mod simplify;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gradus_core::Result;

use crate::error::{OrRaise, try_operation};
use crate::graph::trace;
use crate::transform::{Tree, is_transforming, leaves, rebuild};
use crate::{Tensor, attempt, observe};
pub(crate) use executable::Executable;
pub use plan::Plan;
pub(crate) use replay::Arena;
use signature::{Entry, Signature};

/// How many plans a function keeps, unless it is [told otherwise](Compiled::max_plans).
const PLANS: usize = 32;

/// Turns `f` into a function that runs as one fused program with its memory planned.
///
/// The first call with each kind of input runs `f` on stand-ins to learn its operations, and later calls
/// replay them. A replay reads and writes the same [`Var`](crate::Var)s as `f`, and draws new random numbers.
/// Everything else that `f` takes from the host is frozen, and `f` cannot read the values of its tensors.
///
/// ```
/// # use gradus::prelude::*;
/// let calls = Var::buffer(Tensor::new(0));
/// let f = compile(|x: &Tensor| {
///     calls.set(calls.get() + 1);
///     (x * 2.0 + 1.0).sum(..)
/// });
/// assert_eq!(f.call(&Tensor::new([1.0, 2.0])), 8.0);
/// assert_eq!(f.call(&Tensor::new([0.0, 1.0])), 4.0);
/// assert_eq!((calls.get().item(), f.traces()), (2, 1));
/// ```
pub fn compile<'a, I: Tree, O: Tree>(f: impl Fn(&I) -> O + Send + Sync + 'a) -> Compiled<'a, I, O> {
    let cache = Cache { entries: Vec::new(), idle: Vec::new(), traces: 0 };
    Compiled { function: Box::new(f), cache: Mutex::new(cache), max_plans: PLANS }
}

/// A function from [`compile`]. Several threads may call it at once.
pub struct Compiled<'a, I, O> {
    function: Box<dyn Fn(&I) -> O + Send + Sync + 'a>,
    cache: Mutex<Cache<O>>,
    max_plans: usize,
}

impl<I, O> std::fmt::Debug for Compiled<'_, I, O> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Compiled").field("max_plans", &self.max_plans).finish_non_exhaustive()
    }
}

/// A trace, and the structure of its result.
type Traced<O> = Arc<(Entry, O)>;

struct Cache<O> {
    /// Each plan with the structure of its result, the most recently used last.
    entries: Vec<Traced<O>>,
    /// One arena for each call that has run at the same time. A call of another plan replaces the one it takes.
    idle: Vec<Arena>,
    traces: usize,
}

impl<I: Tree, O: Tree> Compiled<'_, I, O> {
    fn cache(&self) -> MutexGuard<'_, Cache<O>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entry(&self, input: &I) -> Result<(Traced<O>, Vec<Tensor>)> {
        let arguments = leaves(input).iter().map(|x| x.settled().cloned()).collect::<Result<Vec<_>>>()?;
        let signature = Signature::of(input);
        let mut cache = self.cache();
        if let Some(found) = cache.entries.iter().rposition(|entry| entry.0.serves(&signature, &arguments)) {
            let entry = cache.entries.remove(found);
            cache.entries.push(entry.clone());
            return Ok((entry, arguments));
        }
        drop(cache);
        let (traced, result) = trace("compile", &arguments, |x| (self.function)(&rebuild(input, x)))?;
        let entry = Arc::new((Entry::new(signature, traced), result));
        let mut cache = self.cache();
        cache.traces += 1;
        cache.entries.push(entry.clone());
        let excess = cache.entries.len().saturating_sub(self.max_plans);
        cache.entries.drain(..excess);
        Ok((entry, arguments))
    }

    #[track_caller]
    fn run(&self, input: &I) -> Result<O> {
        if is_transforming() || observe::is_checking_nan() {
            return Ok((self.function)(input));
        }
        let (entry, arguments) = self.entry(input).map_err(|error| error.during("compile"))?;
        let mut arena = self.cache().idle.pop();
        let outputs = try_operation("compile", || entry.0.run(arguments, &mut arena))?;
        self.cache().idle.extend(arena);
        Ok(rebuild(&entry.1, outputs))
    }

    /// Calls the function. Under another transform it runs as if it were not compiled.
    ///
    /// ```
    /// # use gradus::prelude::*;
    /// let square = compile(|x: &Tensor| x * x);
    /// assert_eq!(grad(&Tensor::new(3.0), |x| square.call(x)), 6.0);
    /// ```
    #[track_caller]
    pub fn call(&self, input: &I) -> O {
        self.run(input).or_raise()
    }

    /// [`call`](Self::call), returning any error in tracing or running. A replay that fails has written no `Var`.
    ///
    /// ```
    /// # use gradus::prelude::*;
    /// let pick = compile(|index: &Tensor| Tensor::ones([3]).index_select(0, index));
    /// assert!(pick.try_call(&Tensor::new([7])).is_err());
    /// ```
    #[track_caller]
    pub fn try_call(&self, input: &I) -> Result<O> {
        attempt(|| self.run(input)).flatten()
    }

    /// The plan that a call with this input would run. Nothing is computed, drawn or written.
    ///
    /// ```
    /// # use gradus::prelude::*;
    /// let f = compile(|x: &Tensor| (x * 2.0 + 1.0).tanh());
    /// assert_eq!(f.plan(&Tensor::ones([8]))?.steps(), 1);
    /// # Ok::<(), gradus::Error>(())
    /// ```
    pub fn plan(&self, input: &I) -> Result<Plan> {
        let planned = attempt(|| {
            gradus_core::ensure!(!is_transforming(), Transform, "under another transform there is no plan");
            let (entry, arguments) = self.entry(input)?;
            entry.0.plan(arguments)
        });
        planned.flatten()
    }

    /// How many times the function has been traced. A number that keeps growing means that shapes keep changing.
    ///
    /// ```
    /// # use gradus::prelude::*;
    /// let f = compile(|x: &Tensor| x + 1.0);
    /// [2, 3, 2].map(|size| f.call(&Tensor::ones([size])));
    /// assert_eq!(f.traces(), 2);
    /// ```
    pub fn traces(&self) -> usize {
        self.cache().traces
    }

    /// Keeps this many plans, and not 32. The one used longest ago makes room for a new one.
    ///
    /// ```
    /// # use gradus::prelude::*;
    /// let f = compile(|x: &Tensor| x + 1.0).max_plans(1);
    /// [2, 3, 2].map(|size| f.call(&Tensor::ones([size])));
    /// assert_eq!(f.traces(), 3);
    /// ```
    #[must_use]
    pub fn max_plans(self, count: usize) -> Self {
        Self { max_plans: count, ..self }
    }
}
