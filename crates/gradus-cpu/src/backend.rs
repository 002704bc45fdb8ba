//! The backend, which sends each operation to its family.

use gradus_core::op::GatherScatter;
use gradus_core::{Backend, Buffer, DType, Input, Kernel, Op, Result, Source, Spec};

use crate::buffer::CpuBuffer;
use crate::kernel::{CpuKernel, Routine};
use crate::{elementwise, indexing, pool, reduce, sort};

/// The processor that the program runs on.
///
/// `GRADUS_THREADS` sets the number of threads, and `GRADUS_ISA` caps the instruction set at `avx512`,
/// `avx2`, `neon` or `portable`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct CpuBackend;

impl CpuBackend {
    /// The backend. All of them share one thread pool.
    pub fn new() -> Self {
        Self
    }
}

/// The routine of an operation, or `None` to decline it.
pub(crate) fn routine(op: &Op, inputs: &[Input], outputs: &[Spec]) -> Option<Routine> {
    match op {
        Op::Contiguous(_) => Some(crate::copy::prepare(&inputs[0])),
        _ if op.is_elementwise() => elementwise::prepare(op, inputs, outputs),
        Op::Fused(group) => elementwise::prepare_fused(&group.0, inputs, outputs),
        Op::Reduce(op) => reduce::prepare(op, &inputs[0], &outputs[0]),
        Op::ArgReduce(op) => reduce::extreme::prepare(op, &inputs[0], &outputs[0]),
        Op::Pad(op) => Some(indexing::join::prepare_pad(op, &inputs[0], &outputs[0])),
        Op::Concat(op) => Some(indexing::join::prepare_concat(op, inputs, &outputs[0])),
        Op::Iota(op) => Some(indexing::source::prepare_iota(op)),
        Op::RandomBits(op) => Some(indexing::source::prepare_random(op, &inputs[0])),
        Op::Cumulative(op) => indexing::cumulative::prepare(op, &inputs[0]),
        Op::Gather(op) => Some(indexing::gather::prepare(op, inputs)),
        Op::Scatter(op) | Op::GatherScatter(GatherScatter(op)) => indexing::scatter::prepare(op, inputs),
        Op::WrapIndex(op) => Some(indexing::prepare_wrap(op, &inputs[0])),
        Op::Sort(op) => sort::prepare(op, &inputs[0], outputs),
        Op::SearchSorted(op) => sort::search::prepare(op, inputs),
        Op::WindowReduce(op) => pool::prepare_reduce(op, &inputs[0], &outputs[0]),
        Op::WindowScatter(op) => pool::prepare_scatter(op, inputs),
        Op::Matmul(_) | Op::Linear(_) => crate::gemm::prepare(inputs, &outputs[0]),
        Op::Linalg(op) => crate::linalg::prepare(op, inputs, outputs),
        Op::Fft(op) => crate::fft::prepare(op, &inputs[0], &outputs[0]),
        Op::Conv(conv) => crate::conv::prepare(conv, inputs, &outputs[0]),
        Op::Attention(options) => crate::attention::prepare(options, inputs, outputs),
        Op::AttentionGrad(grad) => crate::attention::prepare_grad(&grad.0, inputs, outputs),
        Op::Lstm(_) | Op::LstmGrad(_) => crate::lstm::prepare(op, inputs),
        Op::Quantize(_) | Op::Dequantize(_) | Op::QuantizedMatmul(_) => crate::quantized::prepare(op, inputs),
        _ => crate::composite::prepare(op, inputs, outputs),
    }
}

impl Backend for CpuBackend {
    fn name(&self) -> &str {
        "cpu"
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Buffer>> {
        Ok(Box::new(CpuBuffer::new(bytes)?))
    }

    fn upload(&self, bytes: &[u8], to: &mut dyn Buffer) -> Result<()> {
        let target = CpuBuffer::span_mut(to, bytes.len())?;
        // SAFETY: the buffer holds that many bytes, and is borrowed mutably.
        unsafe { target.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn download(&self, from: &dyn Buffer, start: usize, bytes: &mut [u8]) -> Result<()> {
        let source = CpuBuffer::span(from, start, bytes.len())?;
        // SAFETY: the buffer holds that many bytes from `start`.
        unsafe { source.copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    fn prepare(&self, op: &Op, inputs: &[Input<'_>], outputs: &[Spec]) -> Result<Option<Box<dyn Kernel>>> {
        op.check_prepare(inputs, outputs)?;
        let kernel = |routine| Box::new(CpuKernel::new(routine, inputs, outputs)) as Box<dyn Kernel>;
        Ok(routine(op, inputs, outputs).map(kernel))
    }

    fn run_dense(
        &self,
        op: &Op,
        dtype: DType,
        count: usize,
        inputs: &[Source<'_>],
        output: &mut dyn Buffer,
    ) -> Result<bool> {
        elementwise::dense::run(op, dtype, count, inputs, output)
    }
}
