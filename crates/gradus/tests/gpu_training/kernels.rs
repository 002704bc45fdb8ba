//! Sizes that reach the tilings, split sums and vendors' libraries which the backend suite's are too small for.

use gradus::fft;
use gradus::prelude::*;

use crate::{assert_near, gpus, has_f64};

/// A device that was named takes the whole list, in every dtype. The drivers in software build slowly, so otherwise
/// OpenCL takes the first case and wgpu the `nth`, in `f32` alone.
fn cases<T: Copy>(all: &[T], nth: usize) -> impl Iterator<Item = (Device, DType, T)> {
    gpus().flat_map(move |(device, turn)| {
        let dtypes = &[DType::F32, DType::F16, DType::BF16, DType::F64];
        let (dtypes, chosen) = match std::env::var_os("GRADUS_TEST_DEVICE") {
            Some(_) => (&dtypes[..3 + usize::from(has_f64(device))], all),
            None if device.to_string().starts_with("opencl") => (&dtypes[..1], &all[..1]),
            None => (&dtypes[..1], &all[nth - 1..nth]),
        };
        dtypes.iter().flat_map(move |&dtype| chosen.iter().map(move |&case| (dtype, case))).map(
            move |(dtype, case)| {
                let _held = &turn;
                (device, dtype, case)
            },
        )
    })
}

/// Checks `f` and its gradients, compiled. TF32 would miss the tolerance of `f32` thirty times over.
fn check<const N: usize>(
    (device, dtype): (Device, DType),
    shapes: [&[usize]; N],
    f: impl Fn(&[Tensor; N]) -> Tensor + Send + Sync,
) {
    let draw = |shape: &[usize]| Tensor::randn(shape).cast(dtype);
    let (inputs, g) = gradus::with_seed(7, || {
        let inputs = shapes.map(draw);
        let g = draw(f(&inputs).shape());
        (inputs, g)
    });
    let both = |(inputs, g): &([Tensor; N], Tensor)| {
        let (y, pullback) = vjp(inputs, &f);
        (y, pullback.call(g))
    };
    let wanted = both(&(inputs.each_ref().map(|x| x.cast(DType::F64)), g.cast(DType::F64)));
    let (compiled, moved) = (compile(both), (inputs.map(|x| x.to_device(device)), g.to_device(device)));
    let tolerance = if dtype.is_half() { 2.0 } else { 80.0 } * dtype.epsilon();
    // The first call launches step by step, and the second records.
    for call in 0..2 {
        let (y, slopes) = compiled.call(&moved);
        let what = format!("call {call} on {dtype} {shapes:?}");
        assert_near(&what, &y, &wanted.0, tolerance);
        for (input, (got, wanted)) in slopes.iter().zip(&wanted.1).enumerate() {
            assert_near(&format!("gradient {input} of {what}"), got, wanted, tolerance);
        }
    }
}

#[test]
fn linear_layers_with_their_epilogues() {
    let sizes =
        [[130, 70, 260], [20, 9000, 24], [1, 3000, 700], [517, 260, 1030], [32, 128, 512], [1024, 512, 768]];
    for (device, dtype, [m, k, n]) in cases(&sizes, 2) {
        let scale = (k as f64).sqrt();
        check((device, dtype), [&[m, k], &[n, k], &[n]], |[x, w, bias]| {
            (x.linear(w, Some(bias)) / scale).tanh()
        });
    }
}

#[test]
fn batched_products_of_views() {
    let sizes = [[3, 40, 50, 60], [70_000, 2, 3, 2], [64, 128, 64, 128], [5, 264, 200, 328]];
    for (device, dtype, [batch, m, k, n]) in cases(&sizes, 2) {
        // Narrowing leaves the first factor unaligned.
        check((device, dtype), [&[batch, m, k + 8], &[batch, n, k]], |[a, b]| a.narrow(2, 1, k).matmul_nt(b));
        check((device, dtype), [&[batch, m, k], &[1, k, n]], |[a, b]| a.matmul(b));
    }
}

#[test]
fn convolutions() {
    // The shapes of the images and weights, then the stride, dilation, padding and groups.
    let sizes: [(&[usize], &[usize], [usize; 4]); 9] = [
        (&[4, 12, 33, 31], &[20, 12, 3, 3], [2, 1, 1, 1]),
        (&[2, 16, 200], &[24, 8, 5], [3, 2, 4, 2]),
        (&[32, 32, 32, 32], &[32, 32, 3, 3], [1, 1, 1, 1]),
        (&[16, 64, 48, 48], &[64, 64, 3, 3], [1, 1, 1, 1]),
        (&[8, 3, 64, 64], &[48, 3, 16, 16], [16, 1, 0, 1]),
        (&[8, 96, 30, 30], &[96, 1, 5, 5], [1, 1, 2, 96]),
        (&[8, 64, 1500], &[64, 32, 7], [2, 2, 3, 2]),
        (&[2, 16, 14, 15, 16], &[32, 16, 3, 3, 3], [1, 1, 1, 1]),
        (&[8, 64, 28, 28], &[128, 64, 1, 1], [2, 1, 0, 1]),
    ];
    for (device, dtype, (x, w, [stride, dilation, padding, groups])) in cases(&sizes, 2) {
        let options =
            nn::ConvOptions::new().stride(stride).dilation(dilation).padding(padding).groups(groups);
        check((device, dtype), [x, w], |[x, w]| nn::conv(x, w, None, &options));
    }
}

#[test]
fn attention() {
    // The batch, the heads of queries and of keys, the queries, the keys and the depth.
    let sizes =
        [[1, 4, 2, 70, 100, 64], [8, 4, 4, 128, 128, 64], [2, 6, 2, 1, 700, 128], [2, 2, 1, 300, 200, 24]];
    for (device, dtype, [batch, heads, shared, queries, keys, depth]) in cases(&sizes, 1) {
        let options = nn::AttentionOptions::new().causal(queries > 1);
        let (q, k) = ([batch, queries, heads, depth], [batch, shared, keys, depth]);
        check((device, dtype), [&q, &k, &k], |[q, k, v]| nn::attention(&q.transpose(1, 2), k, v, &options));
    }
}

#[test]
fn weights_add_up_to_one_beside_a_large_offset() {
    for (device, _turn) in gpus() {
        device.scope(|| {
            let (far, ones) = (Tensor::new([[-1e9f32; 4]]), Tensor::ones([4, 1]));
            let options = nn::AttentionOptions::new().mask(&far);
            assert_eq!(grad(&ones, |v| nn::attention(&ones, &ones, v, &options).sum(..)), [[1.0]; 4]);
            let slopes = grad(&far, |logits| nn::cross_entropy(logits, &Tensor::new([0])));
            assert_eq!(slopes, [[-0.75, 0.25, 0.25, 0.25]]);
        });
    }
}

#[test]
fn norms_and_softmax() {
    for (device, dtype, [rows, n]) in cases(&[[6, 5000], [3000, 256], [40_000, 10], [4096, 1024]], 1) {
        check((device, dtype), [&[rows, n], &[n], &[n]], |[x, w, b]| {
            nn::layer_norm(x, [n], Some(w), Some(b), 1e-5)
        });
        check((device, dtype), [&[rows, n]], |[x]| x.softmax(1));
        check((device, dtype), [&[n, rows]], |[x]| x.log_softmax(0));
    }
}

#[test]
fn batch_norm_and_pooling_in_both_layouts() {
    for (device, dtype, [batch, channels, side]) in cases(&[[8, 6, 40], [32, 32, 32], [2, 300, 7]], 1) {
        let shapes =
            [([batch, channels, side, side], [0, 1, 2, 3]), ([batch, side, side, channels], [0, 3, 1, 2])];
        for (shape, order) in shapes {
            check((device, dtype), [&shape, &[channels], &[channels]], |[x, weight, bias]| {
                nn::batch_norm(&x.permute(order), None, Some(weight), Some(bias), 1e-5).0
            });
            let overlapping = nn::PoolOptions::new([3, 3]).stride(2).padding(1);
            check((device, dtype), [&shape], |[x]| nn::max_pool(&x.permute(order), &overlapping));
            check((device, dtype), [&shape], |[x]| {
                nn::avg_pool(&x.permute(order), &nn::PoolOptions::new([side, side]))
            });
        }
    }
}

#[test]
fn long_element_wise_groups_at_any_offset() {
    for (device, dtype, [rows, n, start]) in cases(&[[600, 512, 0], [600, 512, 1], [4099, 66, 2]], 2) {
        check((device, dtype), [&[rows, n + 4], &[n], &[rows, 1]], |[x, a, b]| {
            (x.narrow(1, start, n) * a + b).sin()
        });
    }
}

#[test]
fn long_sums_of_tensors_over_128_mebibytes() {
    for (device, _turn) in gpus() {
        device.scope(|| {
            let ones = Tensor::ones([1 << 25, 2]) + Tensor::new([0.0f32; 2]);
            let sums = |x: &Tensor| x.sum(0);
            assert_eq!([sums(&ones), compile(sums).call(&ones)], [[(1 << 25) as f32; 2]; 2]);
        });
    }
}

#[test]
fn fourier_transforms_of_several_passes() {
    // Powers of two, primes and mixed radices.
    let sizes = [[37, 256], [3, 101], [5, 1000], [2, 2187], [3, 4096], [2, 8192], [9, 1009], [2, 30_000]];
    for (device, dtype, [rows, n]) in cases(&sizes, 3).filter(|case| !case.1.is_half()) {
        check((device, dtype), [&[rows, n], &[n]], |[x, taps]| {
            fft::Options::new().lengths([n]).irfft(&(fft::rfft(x, -1) * fft::rfft(taps, -1)), -1)
        });
    }
}

#[test]
fn sorts_keep_equals_in_order_across_tiles() {
    let sizes = [[3, 9001], [700, 410], [1, 3], [70_000, 7], [5, 2048], [300, 4096], [1, 300_000]];
    for (device, dtype, shape) in cases(&sizes, 2) {
        let drawn = gradus::with_seed(7, || Tensor::randn(shape));
        let x = drawn.gt(2.5).if_else(f32::NAN, (drawn * 40).round()).cast(dtype);
        let top = x.dim(1).div_ceil(2);
        let orders = |x: &Tensor| {
            [x.argsort(1), x.t().argsort(0), x.topk(top, 1).1, x.sort(1).nan_to_num(999.0, None, None)]
        };
        assert_eq!(
            orders(&x.to_device(device)).map(|y| y.to_device(Device::cpu())),
            orders(&x),
            "{dtype} {shape:?}"
        );
    }
}
