"""what a trace costs, beside PyTorch's own recorder"""

import contextlib
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.build import COMMAND, program
from harness.contender import SYNC, Contender
from harness.outcome import RunError
from harness.units import MIB, size_text, time_text

from sections.bench import Bench, alternate
from sections.turns import interleave, python

FRAMES = 30
MOST_ADDED_SECONDS = 1.5e-6
SMALLEST_REAL_TRACE = 20_000
CAP = 64 * MIB
TIMES_PAST_CAP = 50

PLAIN = replace(SYNC, name="no trace")


def measure(bench: Bench) -> None:
    for part in (measure_pair, measure_resnet, measure_llama, measure_without_cache, measure_cap):
        with bench.keep_going():
            part(bench)


@contextlib.contextmanager
def tracing() -> Iterator[tuple[Contender, Path]]:
    with tempfile.TemporaryDirectory(prefix="hbmshim-bench-") as folder:
        yield replace(PLAIN, name="trace").with_variables(HBMSHIM_TRACE=folder), Path(folder)
        sizes = [trace.stat().st_size for trace in Path(folder).iterdir()]
        if min(sizes, default=0) < SMALLEST_REAL_TRACE:
            raise RunError(f"the traces have {sizes} bytes, so little was recorded")


def report_of(folder: Path) -> Any:
    done = subprocess.run([COMMAND, "report", "--json", folder], capture_output=True, timeout=60, check=False)
    if done.returncode != 0:
        raise RunError(f"the report failed: {done.stderr!r}")
    return json.loads(done.stdout)


def measure_pair(bench: Bench) -> None:
    with tracing() as (traced, _):
        runs = bench.compare(program("deep_pairs", FRAMES), alternate((PLAIN, traced), rounds=2))
    title = f"pair, {FRAMES} frames deep"
    seconds = bench.report.row(title, {c.name: runs.samples_of(c, "pair") for c in (PLAIN, traced)})
    added = seconds[traced.name] - seconds[PLAIN.name]
    bench.report.at_most(
        f"added to a {title}", added, MOST_ADDED_SECONDS, lambda time: f"{time * 1e6:.2f} us"
    )


def measure_step(bench: Bench, name: str, script: str, batch: int, copies: int = 1) -> None:
    model = f"{name}, batch {batch}"
    recorder = replace(PLAIN, name="PyTorch's recorder").with_variables(RECORD_MEMORY_HISTORY="1")
    with tracing() as (traced, folder):
        contenders = [
            one.with_variables(HBMSHIM_POOL="grow", BATCH=str(batch)) for one in (PLAIN, traced, recorder)
        ]
        played = interleave(bench, python(script), contenders * copies, rounds=30)
        if not all(process["tensors"] for process in report_of(folder)["processes"]):
            raise RunError("no tensors were recorded")
    bench.report.row(model, played.samples("step"))
    added = {one.name: played.ratios("step", one.name, PLAIN.name) for one in (traced, recorder)}
    bench.report.row("with / without", added, "{:.4g}x".format)
    bench.report.ratio_at_most(f"{model}, trace / no trace", added[traced.name], 1.01)
    to_recorder = played.ratios("step", traced.name, recorder.name)
    bench.report.ratio_at_most(f"{model}, trace / PyTorch's recorder", to_recorder, 1)


def measure_resnet(bench: Bench) -> None:
    """With the smaller batch the host can set the pace, and then none of the recording is hidden."""
    measure_step(bench, "ResNet-50", "resnet_steps.py", batch=256)
    measure_step(bench, "ResNet-50", "resnet_steps.py", batch=64, copies=2)


def measure_llama(bench: Bench) -> None:
    measure_step(bench, "Llama", "llama_steps.py", batch=8)
    measure_step(bench, "Llama", "llama_steps.py", batch=1)


def measure_without_cache(bench: Bench) -> None:
    with tracing() as (traced, _):
        variables = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "HBMSHIM_POOL": "8G"}
        contenders = [one.with_variables(**variables) for one in (PLAIN, traced)]
        rounds = interleave(bench, python("resnet_steps.py"), contenders * 2, rounds=10)
    bench.report.row("ResNet-50 step, no cache", rounds.samples("step"))
    ratios = rounds.ratios("step", traced.name, PLAIN.name)
    bench.report.ratio_at_most("ResNet-50 without the cache, trace / no trace", ratios, 1.03)


def measure_cap(bench: Bench) -> None:
    """The job ends when its file is near its largest, just before it would be thinned again."""
    sample = 100_000
    with tracing() as (traced, folder):
        bench.run(program("late_leak", sample, 0), traced)
        pair_bytes = sum(trace.stat().st_size for trace in folder.iterdir()) / sample
    with tracing() as (traced, folder):
        command = program("late_leak", int(TIMES_PAST_CAP * CAP / pair_bytes), CAP * 3 // 4)
        bench.run(command, traced.with_variables(HBMSHIM_TRACE_CAP=str(CAP)), timeout=400)
        start = time.perf_counter()
        report = report_of(folder)
        seconds = time.perf_counter() - start
        size = sum(trace.stat().st_size for trace in folder.iterdir())
    bench.report.row("past the cap", {"written": [report["frees"] * pair_bytes], "kept": [size]}, size_text)
    top = report["peak_sites"][0]
    if not report["complete"] or size > CAP or "::leak()" not in top["site"] or top["blocks"] != 10:
        raise RunError(f"the leak is not the top line of a whole trace; that is {top['site']}")
    bench.report.at_most(f"report after {TIMES_PAST_CAP} times the cap", seconds, 2, time_text)
