"""After a pause, takes half of the card as its very first tensor. `open-pool` opens the pool before."""

import os
import sys

import torch
from common import open_pool, pause, say


def main() -> None:
    if "open-pool" in sys.argv:
        pause("imported")
        open_pool()
    pause()

    total = torch.cuda.get_device_properties(0).total_memory
    half = torch.empty(total // 2, dtype=torch.uint8, device="cuda")
    half.fill_(7)
    assert half[0].item() == half[-1].item() == 7

    expandable = "expandable_segments:True" in os.environ.get("PYTORCH_CUDA_ALLOC_CONF", "")
    assert all(segment["is_expandable"] == expandable for segment in torch.cuda.memory_snapshot())
    say(f"result taken {half.numel() / total}")


if __name__ == "__main__":
    main()
