#!/usr/bin/env python3
"""Times gradus beside its peers on the same inputs, in turns, after checking every answer."""

import argparse
import json
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import answers
import figures
import sizes
import workloads
from process import Runner, write_inputs
from safetensors.numpy import load_file

HERE = Path(__file__).resolve().parent
RUST_PEERS = ["candle", "burn"]
PEERS = ["torch.compile", "jax", "numpy", *RUST_PEERS]
NUMPY_WORKLOADS = {"matmul", "matvec", "bmm", "sort", "fft", "solve", "svd"}
RUST_WORKLOADS = {"mlp_train", "cnn_train", "gpt_train"}
# torch.compile cannot trace these, or spends minutes unrolling them.
NOT_FOR_TORCH_COMPILE = {"small_ops", "lstm_train", "pinn_train"}


def commands(workload: str, args: argparse.Namespace) -> dict[str, list[str]]:
    """The runners that take part. The first, eager PyTorch, is the reference."""

    def python(script: str, *rest: str) -> list[str]:
        return [sys.executable, str(HERE / "peers" / script), *rest]

    found = {"torch": python("with_torch.py")}
    if "torch.compile" in args.peers and workload not in NOT_FOR_TORCH_COMPILE:
        found["torch.compile"] = python("with_torch.py", "--mode", "compiled")
    if "jax" in args.peers:
        found["jax"] = python("with_jax.py")
    if "numpy" in args.peers and workload in NUMPY_WORKLOADS and args.device == "cpu":
        found["numpy"] = python("with_numpy.py")
    for peer in RUST_PEERS:
        if peer in args.peers and workload in RUST_WORKLOADS and args.device == "cpu":
            found[peer] = [str(args.rust_peers / f"with-{peer}")]
    if args.runner:
        for mode in args.modes:
            found[f"gradus.{mode}"] = [*shlex.split(args.runner), "--mode", mode]
    return found


def start(
    workload: str, inputs: workloads.Inputs, args: argparse.Namespace, stack: ExitStack
) -> list[Runner]:
    """A case's runners, with their answers checked. They last as long as `stack`."""
    runners: list[Runner] = []
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    write_inputs(folder, inputs)
    for name, command in commands(workload, args).items():
        runner = stack.enter_context(closing(Runner(name, command, workload, folder, args.device)))
        runners.append(runner)
        runner.wait_for_results()
        answers.check(name, workload, load_file(runner.output), load_file(runners[0].output), inputs[0])
    return runners


def started(args: argparse.Namespace) -> Iterator[tuple[str, Future[list[Runner]]]]:
    """Each case with its runners, at a moment when no other is starting."""
    for first in range(0, len(args.cases), args.jobs):
        starts = []
        with ExitStack() as stack:
            with ThreadPoolExecutor(args.jobs) as pool:
                for case in args.cases[first : first + args.jobs]:
                    workload, changed = sizes.parse(case)
                    inputs, own = workloads.ALL[workload](**changed), stack.enter_context(ExitStack())
                    starts.append((case, pool.submit(start, workload, inputs, args, own)))
            yield from starts


def measure(runners: list[Runner], args: argparse.Namespace) -> figures.Row:
    for _ in range(args.rounds):
        for runner in runners:
            runner.take_turn(args.seconds)
    return {runner.name: runner.figures() for runner in runners}


def some_of(choices: list[str]) -> Callable[[str], list[str]]:
    def words(text: str) -> list[str]:
        chosen = [word for word in text.split(",") if word]
        if unknown := [word for word in chosen if word not in choices]:
            raise argparse.ArgumentTypeError(f"unknown {unknown[0]!r}; choose from {', '.join(choices)}")
        return chosen

    return words


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="NAME[:size=N,...]", help="without any, the standard set")
    add("--sizes", choices=sizes.SETS, help="a named set of cases, run before any that are listed")
    add("--runner", help="command that starts gradus-bench; without it, peers only")
    add(
        "--peers",
        type=some_of(PEERS),
        default="torch.compile,jax,numpy",
        help=f"beside eager PyTorch, any of {','.join(PEERS)}",
    )
    add(
        "--rust-peers",
        type=Path,
        default=HERE.parent / "rust-peers/target/release",
        help="folder of with-candle and with-burn",
    )
    add("--modes", type=some_of(["eager", "compiled"]), default="eager,compiled")
    add("--device", default="cpu")
    add("--rounds", type=int, default=5)
    add("--seconds", type=float, default=0.3, help="length of one turn")
    add("--jobs", type=int, default=1, help="cases that start at once; they are still timed one by one")
    add("--json", type=Path, help="write every figure here")
    add("--at-least", type=float, default=0, help="fail under this geometric mean")
    args = parser.parse_args()

    if args.sizes or not args.cases:
        args.cases = sizes.SETS[args.sizes or "standard"] + args.cases
    for case in args.cases:
        try:
            sizes.parse(case)
        except ValueError as error:
            parser.error(str(error))
    if args.rounds < 1 or args.jobs < 1 or not args.modes:
        parser.error("at least one round, one job and one mode are needed")
    if args.json and not args.json.parent.is_dir():
        parser.error(f"--json: there is no folder {args.json.parent}")
    for peer in RUST_PEERS:
        if peer in args.peers and not (args.rust_peers / f"with-{peer}").is_file():
            parser.error(f"{args.rust_peers} has no with-{peer}: build rust-peers, or give --rust-peers")
    return args


def main() -> None:
    args = arguments()
    rows: dict[str, figures.Row] = {}
    failed = []
    for case, runners in started(args):
        try:
            row = rows[case] = measure(runners.result(), args)
        except (RuntimeError, OSError) as error:
            failed.append(case)
            print(f"{case:16} FAILED: {error}", flush=True)
            continue
        cells = "  ".join(f"{name} {figures.median_ms(runner):.3g}" for name, runner in row.items())
        print(
            f"{case:16} {cells} ms" + (f"  -> {figures.speedup(row):.2f}x" if args.runner else ""), flush=True
        )
        # After every case, so that an interrupted run keeps what it has measured.
        if args.json:
            args.json.write_text(json.dumps(rows, indent=1))
    if failed:
        sys.exit(f"failed: {' '.join(failed)}")
    if args.runner:
        ratios = {case: figures.speedup(row) for case, row in rows.items()}
        print(figures.summary(ratios, "the fastest peer"))
        sys.exit(figures.mean(ratios) < args.at_least)


if __name__ == "__main__":
    main()
