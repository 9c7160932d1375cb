"""Trains with checkpointing, DDP or FSDP, says what it holds, and then asks for too much."""

import sys

import torch
import torch.distributed
from common import say
from torch.utils.checkpoint import checkpoint

WIDTH = 2048
way = sys.argv[1]


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(WIDTH, WIDTH), torch.nn.GELU())

    def forward(self, x):
        return x + (
            checkpoint(self.layers, x, use_reentrant=False) if way == "checkpoint" else self.layers(x)
        )


def bytes_of(tensors):
    return sum(one.numel() * one.element_size() for one in tensors if one.is_cuda)


torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
torch.cuda.set_device(0)
model = torch.nn.Sequential(*(Block() for _ in range(8))).cuda()
if way == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model)
if way == "fsdp":
    from torch.distributed.fsdp import fully_shard

    for part in (*model, model):
        fully_shard(part)
optimizer = torch.optim.AdamW(model.parameters())
scaler = torch.amp.GradScaler(init_scale=1.0, enabled=way == "checkpoint")
for _ in range(3):
    optimizer.zero_grad()
    with torch.autocast("cuda"):
        loss = model(torch.ones(64, WIDTH, device="cuda")).mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    # DDP replaces its buckets after the first step. ProcessGroupNCCL keeps the old ones alive until its
    # watchdog has seen their all-reduce end and another collective has begun.
    torch.distributed.group.WORLD._wait_for_pending_works()

say(f"result weights {bytes_of(model.parameters())}")
say(f"result gradients {bytes_of(weight.grad for weight in model.parameters())}")
say(f"result optimizer_state {bytes_of(value for one in optimizer.state.values() for value in one.values())}")
say(f"result gradient_buckets {bytes_of(model.parameters()) if way == 'ddp' else 0}")
torch.distributed.destroy_process_group()
say(f"held tensors {torch.cuda.memory_allocated()}")
torch.empty(1 << 40, device="cuda")
