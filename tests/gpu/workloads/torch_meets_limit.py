"""Takes tensors until PyTorch raises its out-of-memory error, drops them, and goes on computing."""

import torch
from common import pause, say
from torch_filling import fill


def main() -> None:
    pause()
    total = torch.cuda.mem_get_info()[1]
    pause("context")
    tensors = fill()
    say(f"result granted {sum(tensor.numel() for tensor in tensors)}")
    pause("full")

    # No cached block is this large, so PyTorch is refused once more and has to empty its cache.
    del tensors
    half = torch.full((total // 2,), 7, dtype=torch.uint8, device="cuda")
    ones = torch.ones(1024, 1024, device="cuda")
    assert (ones @ ones)[-1, -1].item() == 1024
    assert half[-1].item() == 7
    pause("recovered")


if __name__ == "__main__":
    main()
