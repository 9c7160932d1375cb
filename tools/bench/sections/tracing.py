"""what a trace costs, beside PyTorch's own recorder"""

import tempfile
from dataclasses import replace
from pathlib import Path

from harness.build import program
from harness.contender import DRIVER, SYNC, Contender
from harness.outcome import RunError

from sections.bench import Bench, alternate
from sections.turns import interleave, python

FRAMES = 30
MOST_ADDED_SECONDS = 1.5e-6
SMALLEST_REAL_TRACE = 20_000


def measure(bench: Bench) -> None:
    for part in (measure_pair, measure_resnet):
        with tempfile.TemporaryDirectory(prefix="hbmshim-bench-") as folder, bench.keep_going():
            plain = replace(SYNC, name="no trace")
            part(bench, plain, replace(plain, name="trace").with_variables(HBMSHIM_TRACE=folder))
            sizes = [trace.stat().st_size for trace in Path(folder).iterdir()]
            if min(sizes, default=0) < SMALLEST_REAL_TRACE:
                raise RunError(f"the traces have {sizes} bytes, so little was recorded")


def measure_pair(bench: Bench, plain: Contender, traced: Contender) -> None:
    runs = bench.compare(program("deep_pairs", FRAMES), alternate((plain, traced), rounds=2))
    title = f"pair, {FRAMES} frames deep"
    seconds = bench.report.row(title, {c.name: runs.samples_of(c, "pair") for c in (plain, traced)})
    added = seconds[traced.name] - seconds[plain.name]
    bench.report.at_most(
        f"added to a {title}", added, MOST_ADDED_SECONDS, lambda time: f"{time * 1e6:.2f} us"
    )


def measure_resnet(bench: Bench, *shims: Contender) -> None:
    plain, traced = (
        shim.with_variables(PYTORCH_NO_CUDA_MEMORY_CACHING="1", HBMSHIM_POOL="8G") for shim in shims
    )
    # PyTorch's recorder is part of its cache, and records nothing without it.
    cache = replace(DRIVER, name="cache")
    recorder = replace(DRIVER, name="cache + recorder").with_variables(RECORD_MEMORY_HISTORY="1")
    contenders = [plain, traced, cache, plain, traced, recorder]
    rounds = interleave(bench, python("resnet_steps.py"), contenders, rounds=10)
    bench.report.row("ResNet-50 step", rounds.samples("step"))
    ratios = rounds.ratios("step", traced.name, plain.name)
    recorded = rounds.ratios("step", recorder.name, cache.name)
    bench.report.row("with / without", {"trace": ratios, "PyTorch's recorder": recorded}, "{:.4g}x".format)
    bench.report.ratio_at_most("ResNet-50 without the cache, trace / no trace", ratios, 1.03)
