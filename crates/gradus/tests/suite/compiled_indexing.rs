//! Indices, masks, sizes and keys are inputs of a compiled function, and never frozen into it.

use gradus::prelude::*;
use gradus::random::Key;
use gradus::{ErrorKind, Interpolation, Side, attempt, with_seed};

use crate::support::{assert_close, normal};

#[test]
fn a_replay_follows_new_indices_and_masks() {
    let functions: [fn(&Tensor, &Tensor) -> Tensor; 12] = [
        |x, index| x.at(s![index, ..; -1]),
        |x, index| x.at((index.at(0), index)),
        |x, index| x.index_add(1, index, &x.at((.., ..3))),
        |x, index| x.dynamic_update_slice(&index.at(1..), &x.dynamic_slice(&index.at(..2), [2, 3])),
        |x, index| x.dynamic_truncate(&index.at(0), 1).0.pad_to_match(x, 1),
        |x, index| x.repeat_interleave_fixed(index, 0, 5),
        |x, _| x.masked_select_fixed(&x.gt(0), 7).0,
        |x, _| x.take(&x.lt(0).nonzero_fixed(4).0),
        |x, _| x.round().unique_along_fixed(1, 4).values() + x,
        |x, index| x.quantile(index.cast(DType::F64) / 3.0, 1, Interpolation::Linear) + x.median(1),
        |x, _| x.take(&x.at(0).sort(0).searchsorted(x, Side::Left)),
        |x, index| {
            let mut y = x.clone();
            y.set_at(x.lt(0), 0.5);
            y.add_at((index, 1..), x.at((.., ..-1)));
            y
        },
    ];
    for f in functions {
        let with_gradient =
            |(x, index): &(Tensor, Tensor)| [f(x, index), grad(x, |x| f(x, index).sin().sum(..))];
        let compiled = compile(with_gradient);
        for (seed, index) in [(1, [2, 0, 2]), (2, [1, 2, 0])] {
            let input = (normal(seed, &[3, 4]), Tensor::new(index));
            for (got, want) in compiled.call(&input).iter().zip(with_gradient(&input)) {
                assert_close(got, &want, 1e-12);
            }
        }
        assert_eq!(compiled.traces(), 1);
    }
}

#[test]
fn a_scatter_of_gathered_rows_needs_no_memory_for_them() {
    let ends = |seed| with_seed(seed, || (Tensor::rand([3000]) * 100).floor().cast(DType::I64));
    let (x, from, to) = (normal(1, &[100, 24]), ends(2), ends(3));
    let functions: [fn(&[Tensor; 3]) -> Tensor; 4] = [
        |[x, from, to]| x.index_add(0, to, &x.index_select(0, from)),
        |[x, from, to]| x.t().index_copy(1, to, &x.t().index_select(1, from)),
        // The source is dead afterwards, and still must not be overwritten.
        |[x, from, to]| x.sin().index_add(0, to, &x.sin().index_select(0, from)).cos(),
        |[x, from, to]| grad(x, |x| x.zeros_like().index_add(0, to, &x.index_select(0, from)).sin().sum(..)),
    ];
    for f in functions {
        let (compiled, inputs) = (compile(f), [x.clone(), from.clone(), to.clone()]);
        assert_close(&compiled.call(&inputs), &f(&inputs), 1e-12);
        let plan = compiled.plan(&inputs).unwrap();
        assert!(plan.arena_bytes() < 3000 * 24 * 4, "{plan}");
        for wrong in [[x.clone(), &from + 100, to.clone()], [x.clone(), from.clone(), &to - 100]] {
            let (error, eager) = (compiled.try_call(&wrong).unwrap_err(), attempt(|| f(&wrong)).unwrap_err());
            let cause = eager.to_string();
            let (operation, rest) = cause.split_once(": ").unwrap();
            assert!(
                error.kind() == ErrorKind::Index
                    && [operation, rest].iter().all(|part| error.to_string().contains(part)),
                "{error}, not {eager}"
            );
        }
    }

    let table = Var::buffer(x.clone());
    let step = compile(|inputs: &[Tensor; 2]| {
        table.set(functions[0](&[table.get(), inputs[0].clone(), inputs[1].clone()]));
    });
    let twice = (0..2).fold(x, |x, _| {
        step.call(&[from.clone(), to.clone()]);
        functions[0](&[x, from.clone(), to.clone()])
    });
    assert_eq!(table.get(), twice);
}

#[test]
fn traced_sizes_give_the_capacity_and_the_length() {
    let x = Tensor::new([5, 6, 7]);
    let truncate = compile(|length: &Tensor| x.dynamic_truncate(length, 0));
    let gather = compile(|sizes: &Tensor| x.dynamic_gather_slices(&Tensor::new([9]), sizes, [3]).0);
    for (asked, length, head, tail) in
        [(2, 2, [5, 6, 0], [6, 7, 0]), (-1, 0, [0; 3], [0; 3]), (9, 3, [5, 6, 7], [5, 6, 7])]
    {
        let (kept, clamped) = truncate.call(&Tensor::new(asked));
        assert!(kept == head && clamped == length);
        assert_eq!(gather.call(&Tensor::new([asked])), tail);
    }
}

#[test]
fn a_replay_still_checks_its_values() {
    let pick = compile(|index: &Tensor| Tensor::ones([3]).at(index));
    assert_eq!(pick.call(&Tensor::new([-3])), [1]);
    assert_eq!(pick.try_call(&Tensor::new([3])).unwrap_err().kind(), ErrorKind::Index);
    let draw = compile(Tensor::bernoulli);
    assert_eq!(draw.call(&Tensor::new([1.0])), [true]);
    assert!(draw.try_call(&Tensor::new([1.5])).is_err());
    assert_eq!(
        compile(Tensor::nonzero).try_call(&Tensor::ones([2])).unwrap_err().kind(),
        ErrorKind::Transform
    );
}

#[test]
fn a_replay_draws_from_the_key_that_it_is_given() {
    let draw = |key: &Key| {
        let [a, b] = key.fold_in(3).split();
        let weights = a.uniform([2, 9], DType::F64);
        [
            b.truncated_normal(4.0, 5.0, [3], DType::F64),
            b.permutation(9),
            b.categorical(&weights),
            b.multinomial(&weights, 4),
        ]
    };
    let compiled = compile(draw);
    for key in [Key::new(1), Key::new(2)] {
        compiled.call(&key).iter().zip(draw(&key)).for_each(|(got, want)| assert_close(got, &want, 1e-12));
    }
    let shuffle = compile(|x: &Tensor| x.at(Tensor::randperm(99)));
    with_seed(0, || assert_ne!(shuffle.call(&Tensor::arange(99)), shuffle.call(&Tensor::arange(99))));
}

#[test]
fn every_layer_appends_to_its_cache_in_place() {
    let layers = [(); 3].map(|()| nn::GroupedQueryAttention::new(16, 4, 2).rotary(nn::Rotary::new(4, 1e4)));
    let caches = layers.each_ref().map(|layer| layer.cache(1, 3));
    let step = compile(|x: &Tensor| {
        let attend = |x: Tensor, (layer, cache): (&nn::GroupedQueryAttention, _)| {
            layer.forward_with(&x, &nn::Attend::new().causal(true).cache(cache))
        };
        layers.iter().zip(&caches).fold(x.clone(), attend).topk(2, -1)
    });
    let x = Tensor::ones([1, 1, 16]);
    (0..3).for_each(|_| _ = step.call(&x));
    let plan = step.plan(&x).unwrap();
    assert!(plan.output_bytes() <= 2 * (4 + 8) + 3 * 8, "{plan}");
    assert_eq!(step.try_call(&x).unwrap_err().kind(), ErrorKind::Index);
    caches.iter().for_each(|cache| assert_eq!(cache.length(), 3));
}
