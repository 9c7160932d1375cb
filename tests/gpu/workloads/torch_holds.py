"""Holds 2 GiB of tensors and 2 GiB in a graph's pool, and obeys `check` and `fork` until its input ends."""

import os
import signal
import sys

import torch
from common import say

WORDS = 1 << 29


def end(*_: object) -> None:
    say("terminated")
    sys.exit(0)


def main() -> None:
    signal.signal(signal.SIGTERM, end)
    values = torch.arange(WORDS, dtype=torch.int32, device="cuda")
    graph = torch.cuda.CUDAGraph()
    # The async backend's allocations in a capture are the graph's own, which stay on the card.
    is_async = torch.cuda.get_allocator_backend() == "cudaMallocAsync"
    doubled = 2 * values
    if not is_async:
        del doubled
        with torch.cuda.graph(graph):
            doubled = 2 * values
        graph.replay()
    torch.cuda.synchronize()
    say("holding")
    for line in sys.stdin:
        if line.strip() == "fork":
            if (child := os.fork()) == 0:
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            continue
        assert values[-1].item() == WORDS - 1 and torch.equal(doubled[::1024], 2 * values[::1024])
        if not is_async:
            doubled.zero_()
            graph.replay()
            assert doubled[-1].item() == 2 * (WORDS - 1)
        say("intact")


if __name__ == "__main__":
    main()
