"""Trains ResNet-50 for a few steps under the allocator set-up that the argument names."""

import sys

import torch
import torchvision
from common import open_pool, require_stream_ordered, version
from torch_common import digest_tensors, start


def allocator_in_use() -> str:
    if torch.cuda.get_allocator_backend() == "cudaMallocAsync":
        return "async"
    before = torch.cuda.memory_allocated()
    probe = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    if torch.cuda.memory_allocated() < before + probe.numel():
        return "no_cache"
    return "expandable" if any(s["is_expandable"] for s in torch.cuda.memory_snapshot()) else "cache"


def main() -> None:
    allocator = sys.argv[1]
    if allocator in ("async", "expandable"):
        open_pool()
    start()
    version("torchvision", torchvision.__version__)

    model = torchvision.models.resnet50(num_classes=10).to("cuda")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    losses = []
    for _ in range(3):
        images = torch.randn(8, 3, 128, 128, device="cuda")
        labels = torch.randint(10, (8,), device="cuda")
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())

    digest_tensors("losses", *losses)
    digest_tensors("weights", torch.cat([weights.flatten() for weights in model.parameters()]))
    assert allocator_in_use() == allocator, f"PyTorch's allocator is set up as {allocator_in_use()}"
    if allocator == "async":
        probe = torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
        require_stream_ordered(probe.data_ptr(), probe.numel())


if __name__ == "__main__":
    main()
