"""Fills 90% of the memory with tensors, keeps one in four, empties the cache, and asks for large ones.

The arguments are the tensors' sizes in MiB, which are tried in turn.
"""

import sys
import time

import torch
from common import pause, say

MIB = 1 << 20
ROW = MIB // 4
# PyTorch cuts tensors below 10 MiB from segments of this size, and keeps a segment while any of them lives.
SEGMENT_MIB = 20


def try_to_use(size: int) -> bool:
    try:
        torch.empty(size // 8, dtype=torch.int64, device="cuda").fill_(-1)
    except torch.OutOfMemoryError:
        return False
    torch.cuda.empty_cache()
    return True


def keep_one_in_four(mib: int, size: int, ramp: torch.Tensor) -> list[torch.Tensor]:
    """Tensors that share a segment are kept or dropped together, or no allocator would get any back."""
    together = SEGMENT_MIB // mib if mib < 10 else 1
    tensors = [torch.empty(mib, ROW, dtype=torch.int32, device="cuda") for _ in range(size // (mib * MIB))]
    kept = [tensor for index, tensor in enumerate(tensors) if index // together % 4 == 0]
    for index, tensor in enumerate(kept):
        torch.add(ramp.expand(mib, ROW), index, out=tensor)
    return kept


def require_intact(kept: list[torch.Tensor], ramp: torch.Tensor) -> None:
    for index, tensor in enumerate(kept):
        assert torch.equal(tensor, (ramp + index).expand_as(tensor)), f"tensor {index} has changed"


def play(mib: int, ramp: torch.Tensor) -> None:
    torch.cuda.empty_cache()
    started = time.monotonic()
    free = torch.cuda.mem_get_info()[0]
    kept = keep_one_in_four(mib, free // 10 * 9, ramp)
    torch.cuda.empty_cache()
    said_free = torch.cuda.mem_get_info()[0]
    say(f"result {mib}.said_free {said_free}")
    for name, size in (("half", free // 2), ("nearly_all", said_free // 100 * 98)):
        say(f"result {mib}.{name} {size if try_to_use(size) else 0}")
    require_intact(kept, ramp)
    say(f"result {mib}.seconds {time.monotonic() - started}")


def main() -> None:
    pause()
    ramp = torch.arange(ROW, dtype=torch.int32, device="cuda") * 4099
    # Loads the kernels, which takes memory.
    require_intact(keep_one_in_four(2, 2 * MIB, ramp), ramp)
    assert try_to_use(MIB)
    pause("context")
    for mib in sys.argv[1:]:
        play(int(mib), ramp)


if __name__ == "__main__":
    main()
