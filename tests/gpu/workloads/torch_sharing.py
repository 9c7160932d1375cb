"""Two processes lend each other CUDA tensors through torch.multiprocessing, and write to them in place."""

from typing import Any

import torch
from torch_common import digest_tensors, start

# Within a chunk, a block of its own, and across chunks.
COUNTS = (1000, 3_000_000, 150_000_000)
PATIENCE_SECONDS = 90


def receive(pipe: Any) -> Any:
    assert pipe.poll(PATIENCE_SECONDS), "the other process has not answered"
    return pipe.recv()


def lend(pipe: Any, name: str) -> None:
    tensors = [torch.arange(count, dtype=torch.int32, device="cuda") for count in COUNTS]
    torch.cuda.synchronize()
    pipe.send(tensors)
    assert receive(pipe) == "written"
    for tensor in tensors:
        assert torch.equal(tensor, torch.arange(len(tensor), dtype=torch.int32, device="cuda") * 3)
    digest_tensors(name, *(tensor[::997] for tensor in tensors))


def borrow(pipe: Any) -> None:
    tensors = receive(pipe)
    torch.cuda.synchronize()
    while tensors:
        tensors.pop().mul_(3)
    torch.cuda.synchronize()
    pipe.send("written")


def child_main(pipe: Any) -> None:
    borrow(pipe)
    lend(pipe, "child")


def main() -> None:
    start(deterministic=False)
    context = torch.multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=child_main, args=(theirs,), daemon=True)
    child.start()
    theirs.close()
    lend(ours, "parent")
    borrow(ours)
    child.join(PATIENCE_SECONDS)
    assert child.exitcode == 0


if __name__ == "__main__":
    main()
