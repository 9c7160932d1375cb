"""Launches a Triton kernel. Triton queries each pointer argument at each launch."""

import torch
import triton
import triton.language as tl
from common import version
from torch_common import digest_tensors, start


def softmax_rows(source: tl.tensor, target: tl.tensor, columns: tl.constexpr) -> None:
    offsets = tl.program_id(0) * columns + tl.arange(0, columns)
    row = tl.load(source + offsets)
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + offsets, weights / tl.sum(weights, axis=0))


def main() -> None:
    start(deterministic=False)
    version("Triton", triton.__version__)
    kernel = triton.jit(softmax_rows)
    for rows in (1, 100, 10_000):
        source = torch.randn(rows + 1, 1024, device="cuda")[1:]  # a pointer into the middle of a block
        target = torch.empty_like(source)
        kernel[(rows,)](source, target, columns=1024)
        assert torch.allclose(target, source.softmax(dim=1), atol=1e-5)
        digest_tensors(f"softmax.{rows}", target)


if __name__ == "__main__":
    main()
