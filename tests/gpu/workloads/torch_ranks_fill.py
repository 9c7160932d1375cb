"""A rank under torchrun: takes a first tensor, and then races the other ranks for the rest of the limit."""

import torch
import torch.distributed as dist
from common import pause, say
from torch_filling import MIB, fill


def sum_over_ranks(value: int) -> int:
    total = torch.tensor([value])
    dist.all_reduce(total)
    return int(total.item())


def pause_together(state: str) -> None:
    """The ranks share one input, so only one reads it. A barrier() might make a context."""
    sum_over_ranks(0)
    if dist.get_rank() == 0:
        pause(state)
    sum_over_ranks(0)


def main() -> None:
    dist.init_process_group("gloo")
    pause_together("ready")
    torch.cuda.mem_get_info()
    pause_together("context")
    tensors = [torch.empty(256 * MIB, dtype=torch.uint8, device="cuda")]
    sum_over_ranks(0)
    tensors += fill()
    say(f"result granted {sum_over_ranks(sum(tensor.numel() for tensor in tensors))}")
    pause_together("full")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
