"""What NVML tells PyTorch of the card, and of this process, as tensors come and go."""

import os

import pynvml
import torch
from common import pause, say

MIB = 1 << 20


def report() -> None:
    say(f"result device {torch.cuda.device_memory_used()}")
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    for process in pynvml.nvmlDeviceGetComputeRunningProcesses(card):
        if process.pid == os.getpid():
            say(f"result own {process.usedGpuMemory}")


def main() -> None:
    pause()
    tensors = [torch.ones(1, device="cuda")]
    report()
    for size in (20 * MIB, 1024 * MIB, 50 * MIB):
        tensors.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        report()
    del tensors[2]
    torch.cuda.empty_cache()
    report()


if __name__ == "__main__":
    main()
