"""Who the peers are, and how each gets its turn on the card. The programs are in peers/."""

import contextlib
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from harness.build import CUDA_DIR, program
from harness.contender import DRIVER, ORDERED, SYNC, Contender
from harness.process import Process

from sections.bench import IMPORT_SECONDS, TURN_SECONDS, WORKLOADS, Bench

PEER_SECONDS = 20
TORCH = replace(DRIVER, name="PyTorch")
# These strand less memory, but have to be split and merged for each block.
EXPANDABLE_TORCH = TORCH.with_variables(PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
# So the scripts are also played without them, which may be faster.
DEFAULT_TORCH = replace(DRIVER, name="PyTorch default")
TORCHES = (TORCH, EXPANDABLE_TORCH, DEFAULT_TORCH)

# Samples, by result and then by peer.
Results = dict[str, dict[str, list[float]]]


@dataclass(frozen=True)
class Turn:
    contender: Contender
    command: Sequence[str]


def named(name: str) -> Contender:
    return replace(DRIVER, name=name)


def is_installed(*packages: str) -> bool:
    missing = [package for package in packages if importlib.util.find_spec(package) is None]
    if missing:
        print(f"left out: what needs {' and '.join(missing)}")
    return not missing


def python(script: str, *arguments: str) -> list[str]:
    return [sys.executable, str(WORKLOADS / script), *arguments]


@dataclass(frozen=True)
class Workloads:
    """As peers/peer.h lists them."""

    scripts: Sequence[str]  # measure memory too, so they come first, and pools grow on demand
    idle: Sequence[str]
    busy: Sequence[str]


def native_turns(work: Workloads) -> list[Turn]:
    """The shim cannot change its pool setting while it runs, so it has two turns."""
    loops = [*work.idle, *work.busy]
    everything = [*work.scripts, *loops]
    turns = [
        Turn(DRIVER, program("peer_toolkit", "malloc", *everything)),
        Turn(named("async"), program("peer_toolkit", "async", *everything)),
        Turn(named("CUB"), program("peer_toolkit", "cub", *everything)),
    ]
    if (CUDA_DIR / "peer_rmm").exists():
        turns.append(Turn(named("RMM"), program("peer_rmm", *everything)))
    else:
        print("left out: RMM, which the build did not find")
    turns.append(Turn(named("floor"), program("peer_toolkit", "floor", *work.idle)))
    for shim in (SYNC, ORDERED):
        growing = shim.with_variables(HBMSHIM_POOL="grow")
        turns.append(Turn(shim, program("peer_toolkit", "malloc", *loops)))
        turns.append(Turn(growing, program("peer_toolkit", "malloc", *work.scripts)))
    return [*turns, Turn(named("own"), program("peer_own", *work.scripts, *work.idle))]


def torch_compilation(module: Path) -> list[str]:
    """With nvcc, which knows where the CUDA headers are."""
    spec = importlib.util.find_spec("torch")
    assert spec is not None and spec.origin is not None
    torch = Path(spec.origin).parent
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    nvcc = shutil.which(os.environ.get("CUDACXX", "nvcc")) or f"{toolkit}/bin/nvcc"
    return [
        *(nvcc, "-std=c++20", "-O2", "-shared", "-Xcompiler=-fPIC", "-cudart=none", "-o", str(module)),
        *(f"-I{WORKLOADS.parent}", f"-I{torch}/include", str(WORKLOADS.parent / "peers" / "torch.cpp")),
        *(f"-L{torch}/lib", "-lc10_cuda", "-lc10"),
        *(f"-L{CUDA_DIR}", "-lpeer_workloads", f"-Xlinker=-rpath={CUDA_DIR}"),
    ]


def recordings(folder: Path) -> dict[Path, Turn]:
    """The runs to trace, by the file that each one's trace is to become."""
    commands = {}
    if is_installed("torch", "transformers"):
        commands["generation"] = python("generation.py")
    if is_installed("torch", "torchvision"):
        commands["training"] = python("resnet_steps.py", "3")
    uncached = SYNC.with_variables(HBMSHIM_POOL="grow", PYTORCH_NO_CUDA_MEMORY_CACHING="1")
    return {
        folder / f"{name}.hbmtrace": Turn(uncached.with_variables(HBMSHIM_TRACE=str(folder / name)), command)
        for name, command in commands.items()
    }


class Tournament:
    """A failure is reported, and costs only the figures that its own process had yet to print."""

    def __init__(self, bench: Bench, stack: contextlib.ExitStack) -> None:
        self._bench = bench
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hbmshim-bench-")))
        self._torches: list[Process] = []
        self.results: Results = {}

    def prepare(self) -> list[Path]:
        """Compiles, imports and records all at once, as none of that is timed. Returns the traces."""
        runs = {trace: self._start(turn) for trace, turn in recordings(self._folder).items()}
        for process in runs.values():
            process.resume()
        if is_installed("torch"):
            with self._bench.keep_going():
                self._torches = self._start_torches()
        for trace, process in runs.items():
            with self._bench.keep_going():
                outcome = process.finish(IMPORT_SECONDS + TURN_SECONDS)
                files = list(trace.with_suffix("").glob("*.hbmtrace"))
                if not files:
                    raise outcome.error("left no trace")
                max(files, key=lambda file: file.stat().st_size).rename(trace)
        return [trace for trace in runs if trace.exists()]

    def play(self, work: Workloads) -> None:
        for turn in native_turns(work):
            with self._bench.keep_going():
                self._bench.card.wait_until_idle()
                self._collect(self._start(turn), turn.contender)
        shares = ([*work.idle, *work.busy], work.scripts, work.scripts)
        for process, contender, workloads in zip(self._torches, TORCHES, shares, strict=False):
            with self._bench.keep_going():
                self._bench.card.wait_until_idle()
                process.resume(json.dumps(workloads))
                self._collect(process, contender)

    def _start(self, turn: Turn) -> Process:
        return self._stack.enter_context(Process(turn.command, turn.contender))

    def _start_torches(self) -> list[Process]:
        module = self._folder / "peer_torch.so"
        compiler = self._start(Turn(DRIVER, torch_compilation(module)))
        command = python("torch_peer.py", str(module))
        torches = [self._start(Turn(contender, command)) for contender in TORCHES]
        compiler.finish(IMPORT_SECONDS)
        for process in torches:
            process.expect("ready", IMPORT_SECONDS)
        return torches

    def _collect(self, process: Process, contender: Contender) -> None:
        outcome = process.wait(PEER_SECONDS)
        if outcome.status == 0 and contender.preload is not None:
            outcome.require_pool_use()
        for result, value in outcome.lines("result"):
            self.results.setdefault(result, {}).setdefault(contender.name, []).append(float(value))
        outcome.require_success()
