//! Random strided tensors, and a way to run the dense kernels on them.

use gradus_core::layout::{dense_in_order, reach, row_major};
use gradus_core::{Backend, Buffer, DType, Input, Kernel, Op, Scalar, Source, Spec, c128};

use crate::CpuBackend;
use crate::kernel::CpuKernel;
use crate::simd::Isa;
use crate::threads::testing::with_threads;

/// A seeded stream of small choices.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Mostly the dtypes that have kernels of their own.
    pub fn dtype(&mut self) -> DType {
        use DType::*;
        self.pick(&[F32, F32, F32, F32, F32, F64, F64, F64, F16, BF16, C64, C128, I8, I16, I32, I64])
    }

    /// A tensor with its axes in any order, and now and then gaps, reversals and broadcasts.
    pub fn tensor(&mut self, dtype: DType, shape: &[usize]) -> Tensor {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        if self.below(3) > 0 {
            (1..order.len()).for_each(|axis| order.swap(axis, self.below(axis + 1)));
        }
        let room: Vec<usize> = shape.iter().map(|size| size + self.pick(&[0, 0, 0, 1])).collect();
        let mut strides = dense_in_order(&room, order.into_iter());
        strides
            .iter_mut()
            .for_each(|stride| *stride *= self.pick(&[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, -1, 0]));
        self.tensor_with_strides(dtype, shape, &strides)
    }

    pub fn tensor_with_strides(&mut self, dtype: DType, shape: &[usize], strides: &[isize]) -> Tensor {
        let (low, high) = if shape.contains(&0) { (0, 0) } else { reach(shape, strides) };
        let mut real = || self.below(2001) as f64 / 1000.0 - 1.0;
        let mut element = || match dtype {
            _ if dtype.is_integer() => Scalar::Int((real() * 1000.0) as i64),
            _ if dtype.is_complex() => Scalar::Complex(c128::new(real(), real())),
            _ => Scalar::Float(real()),
        };
        let memory = (low..=high).map(|_| element().cast(dtype)).collect();
        Tensor {
            spec: Spec::new(dtype, shape),
            strides: strides.to_vec(),
            offset: low.unsigned_abs(),
            memory,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct Tensor {
    pub spec: Spec,
    pub strides: Vec<isize>,
    pub offset: usize,
    pub memory: Vec<Scalar>,
}

impl Tensor {
    /// The elements in row-major order.
    pub fn values(&self) -> Vec<c128> {
        let mut places = vec![self.offset as isize];
        for (&size, &stride) in self.spec.shape.iter().zip(&self.strides) {
            places =
                places.iter().flat_map(|place| (0..size as isize).map(move |i| place + i * stride)).collect();
        }
        places.into_iter().map(|place| self.memory[place as usize].to()).collect()
    }

    /// Integers must be equal. Floats may be off by their own rounding, and by `error` epsilons of their sums.
    #[track_caller]
    pub fn assert_near(&self, expected: &[c128], error: f64, context: &dyn std::fmt::Debug) {
        let dtype = self.spec.dtype;
        assert_eq!(self.spec.numel(), expected.len());
        for (index, (got, &exact)) in self.values().into_iter().zip(expected).enumerate() {
            let near = if dtype.is_integer() {
                got == Scalar::Int(exact.re as i64).cast(dtype).to()
            } else {
                // A large total had large partial sums. In any running sum that grows evenly, each term can cost
                // a quarter of an epsilon of the total, and equal terms come close to that.
                let unit = dtype.accumulator().epsilon() * (exact.norm() / 2.0).max(1.0);
                let allowed = exact.norm() * dtype.epsilon() + error * unit;
                got == exact
                    || exact.is_finite() && (got - exact).norm() <= allowed
                    || got.is_nan() && exact.is_nan()
            };
            assert!(
                near,
                "{:?}: element {index} of {} is {got}, not {exact}: {context:?}",
                Isa::current(),
                self.spec
            );
        }
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} with strides {:?}", self.spec, self.strides)
    }
}

/// Outputs and scratch start out as NaNs, so an element that is missed shows.
pub fn run(op: &Op, inputs: &[&Tensor]) -> Vec<Tensor> {
    let backend = CpuBackend::new();
    let upload = |bytes: &[u8]| {
        let mut buffer = backend.allocate(bytes.len().max(1)).unwrap();
        backend.upload(bytes, &mut *buffer).unwrap();
        buffer
    };
    let specs = op.infer(&inputs.iter().map(|input| &input.spec).collect::<Vec<_>>()).unwrap();
    let described: Vec<_> =
        inputs.iter().map(|input| Input::new(&input.spec, &input.strides, false)).collect();
    // Past `prepare`, which would refuse the cases with an empty result.
    let routine = crate::backend::routine(op, &described, &specs).expect("the operation is taken");
    let kernel = CpuKernel::new(routine, &described, &specs);
    let bytes = |input: &Tensor| -> Vec<u8> {
        let dtype = input.spec.dtype;
        input.memory.iter().flat_map(|value| value.to_bytes(dtype).into_iter().take(dtype.size())).collect()
    };
    let buffers: Vec<_> = inputs.iter().map(|input| upload(&bytes(input))).collect();
    let sources = buffers
        .iter()
        .zip(inputs)
        .map(|(buffer, input)| Source::Buffer { buffer: &**buffer, offset: input.offset });
    let mut outputs: Vec<_> = specs.iter().map(|spec| upload(&vec![0xff; spec.bytes()])).collect();
    let mut targets: Vec<&mut dyn Buffer> = outputs.iter_mut().map(|output| &mut **output as _).collect();
    let mut scratch = upload(&vec![0xff; kernel.scratch_bytes()]);
    kernel.launch(&sources.collect::<Vec<_>>(), &mut targets, Some(&mut *scratch)).unwrap();

    let result = |(index, spec): (usize, Spec)| {
        let mut bytes = vec![0; spec.bytes()];
        backend.download(&*outputs[index], 0, &mut bytes).unwrap();
        let memory =
            bytes.chunks(spec.dtype.size()).map(|bytes| Scalar::from_bytes(bytes, spec.dtype)).collect();
        let strides = kernel.output_strides(index).unwrap_or(&row_major(&spec.shape)).to_vec();
        Tensor { spec, strides, offset: 0, memory }
    };
    specs.into_iter().enumerate().map(result).collect()
}

/// Checks that 1, 3 and 16 threads give the same bits, and returns them.
#[track_caller]
pub fn run_on_any_threads(op: &Op, inputs: &[&Tensor]) -> Vec<Tensor> {
    let [one, three, sixteen] = [1, 3, 16].map(|threads| with_threads(threads, || run(op, inputs)));
    assert!(one == three && one == sixteen, "the thread count changes {op:?} of {inputs:?}");
    one
}
