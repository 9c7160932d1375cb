"""training steps with PyTorch's cudaMallocAsync backend under the shim, against PyTorch's own cache"""

import contextlib
from dataclasses import replace

from harness.contender import DRIVER, STREAM

from sections.bench import Bench
from sections.turns import Lineup, python

BACKEND = "backend:cudaMallocAsync"
CACHE = replace(DRIVER, name="cache")
ASYNC = replace(DRIVER, name="async").with_variables(PYTORCH_CUDA_ALLOC_CONF=BACKEND)
SHIM = STREAM.with_variables(PYTORCH_CUDA_ALLOC_CONF=BACKEND)
# Each one's script, and a pool that holds it. That has a fixed size, as the contenders share the card.
MODELS = {"ResNet-50": ("resnet_steps.py", "10G"), "Llama": ("llama_steps.py", "22G")}
ROUNDS = 24
MOST = 1.01


def measure(bench: Bench) -> None:
    bench.card.wait_until_idle()
    with contextlib.ExitStack() as stack:
        # All import at once, but the card has room for the contenders of only one model.
        lineups = {model: Lineup(bench, stack) for model in MODELS}
        for model, (script, pool) in MODELS.items():
            for contender in (CACHE, SHIM.with_variables(HBMSHIM_POOL=pool), ASYNC):
                lineups[model].start(python(script), contender)
        for model, lineup in lineups.items():
            with bench.keep_going():
                bench.card.wait_until_idle()
            lineup.enter()
            for other in lineups.values():
                other.wait_until_ready()  # an import would disturb the turns
            rounds = lineup.take_turns(lineup.names, ROUNDS)
            lineup.finish(pooled=[SHIM.name])

            bench.report.row(f"{model} step", rounds.samples("step"))
            ratios = {c.name: rounds.ratios("step", c.name, CACHE.name) for c in (SHIM, ASYNC)}
            bench.report.row(f"{model}, over the cache", ratios, "{:.4f}x".format)
            bench.report.ratio_at_most(f"{model}, async backend + shim / cache", ratios[SHIM.name], MOST)
