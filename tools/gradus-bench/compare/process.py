"""The driving side of the runner protocol of ../README.md."""

import json
import os
import signal
import subprocess
from pathlib import Path

from figures import Figures
from safetensors.numpy import save_file
from workloads import Inputs

# These two variables pin an old OpenBLAS kernel on some hosts, which would slow the peers.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
# Runners share a GPU, and each JAX would take three quarters of its memory.
ENVIRONMENT["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def write_inputs(folder: Path, inputs: Inputs) -> None:
    save_file(inputs[0], folder / "input.safetensors")
    (folder / "config.json").write_text(json.dumps(inputs[1]))


class Runner:
    """A runner process, kept stopped between turns so that its spinning threads steal no time."""

    def __init__(self, name: str, command: list[str], workload: str, folder: Path, device: str) -> None:
        self.name = name
        self.first_ms = 0.0
        self.times_ms: list[float] = []
        self.output = folder / f"{name}.safetensors"
        arguments = [workload, str(folder), "--output", str(self.output), "--device", device]
        self.process = subprocess.Popen(
            command + arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=ENVIRONMENT
        )

    def reply(self, key: str) -> float:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.name} exited with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        try:
            return float(json.loads(line)[key])
        except (ValueError, KeyError, TypeError):
            raise RuntimeError(f"{self.name} printed {line!r} in place of its {key}") from None

    def wait_for_results(self) -> None:
        self.first_ms = self.reply("first_ms")

    def take_turn(self, seconds: float) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        self.times_ms.append(self.reply("median_ms"))

    def figures(self) -> Figures:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        peak_mib = int(status.split("VmHWM:")[1].split()[0]) / 1024
        return {"times_ms": self.times_ms, "first_ms": self.first_ms, "peak_mib": peak_mib}

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
