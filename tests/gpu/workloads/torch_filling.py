"""Fills a limit with tensors."""

import torch

MIB = 1 << 20
# PyTorch takes a larger segment than it needs for a tensor below 10 MiB.
SMALLEST = 16 * MIB


def fill() -> list[torch.Tensor]:
    """Takes untouched tensors, halving their size at each out-of-memory error."""
    total = torch.cuda.mem_get_info()[1]
    tensors = []
    size = 256 * MIB
    while size >= SMALLEST:
        assert torch.cuda.memory_allocated() <= total, f"got more than the card's {total // MIB} MiB"
        try:
            tensors.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            size //= 2
    return tensors
