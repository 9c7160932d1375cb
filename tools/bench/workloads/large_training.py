"""Trains a model that needs about 6 GiB, and prints each step's loss and time.

With TAKE_TURNS it takes a step for each line of its input.
"""

import os
import sys
import time

import torch
from step_timer import wait_for_turn

WIDTH = 4096
LAYERS = 15
BATCH = 1024
STEPS = 6


def main() -> None:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.set_num_threads(1)  # several of these start at once
    torch.use_deterministic_algorithms(True)
    torch.optim.Adam([torch.zeros(1)])  # imports much of PyTorch
    wait_for_turn()

    torch.manual_seed(0)
    layers = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH, device="cuda") for _ in range(LAYERS))
    optimizer = torch.optim.Adam(layers.parameters(), lr=1e-5)
    inputs, targets = torch.randn(2, BATCH, WIDTH, device="cuda")
    takes_turns = bool(os.environ.get("TAKE_TURNS"))
    for step in range(sys.maxsize if takes_turns else STEPS):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            values = inputs
            for layer in layers:
                values = values + torch.nn.functional.gelu(layer(values))
        loss = (values - targets).square().mean()
        loss.backward()
        optimizer.step()
        print("result loss", repr(loss.item()))
        if step > 1:  # by then PyTorch's cache has all that it needs
            print("result step", time.perf_counter() - start)
        if takes_turns:
            print("done", flush=True)
            if not sys.stdin.readline():
                break
    print("result reserved", torch.cuda.max_memory_reserved())


if __name__ == "__main__":
    main()
