"""Trains with DistributedDataParallel: `gloo` as a rank under torchrun, or `nccl` as the only rank."""

import sys

import torch
import torch.distributed as dist
from common import version
from torch_common import digest_tensors, small_model, start, train_step


def main() -> None:
    start()
    torch.cuda.set_device(0)
    if sys.argv[1] == "nccl":
        version("NCCL", ".".join(map(str, torch.cuda.nccl.version())))
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    else:
        dist.init_process_group("gloo")
    rank, ranks = dist.get_rank(), dist.get_world_size()

    model = torch.nn.parallel.DistributedDataParallel(small_model())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(rank + 1)
    for _ in range(3):
        train_step(model, optimizer, torch.randn(512, 256, device="cuda"))
    digest_tensors(f"weights.{rank}", *model.parameters())

    mine = torch.randn(1 << 20, device="cuda")
    everyones = [torch.empty_like(mine) for _ in range(ranks)]
    dist.all_gather(everyones, mine)
    assert torch.equal(everyones[rank], mine)
    dist.all_reduce(mine)
    digest_tensors(f"collectives.{rank}", mine, *everyones)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
