"""Puts PyTorch's cache through the workloads of peers/. Its argument is the compiled peers/torch.cpp."""

import ctypes
import sys

import torch
from step_timer import wait_for_turn


def main() -> None:
    # The runner sends no request before the module has answered, so Python's buffer cannot swallow one.
    wait_for_turn()
    torch.cuda.init()
    ctypes.CDLL(sys.argv[1]).run_torch_peer()


if __name__ == "__main__":
    main()
