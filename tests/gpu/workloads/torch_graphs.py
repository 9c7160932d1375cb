"""Captures a whole training step as a CUDA graph, which allocates during the capture, and replays it."""

import torch
from torch_common import digest_tensors, small_model, start, train_step


def main() -> None:
    start()
    model = small_model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batch = torch.randn(512, 256, device="cuda")

    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            train_step(model, optimizer, batch)
    torch.cuda.current_stream().wait_stream(side)

    graph = torch.cuda.CUDAGraph()
    optimizer.zero_grad()
    with torch.cuda.graph(graph):
        train_step(model, optimizer, batch)

    before = next(model.parameters()).detach().clone()
    for _ in range(5):
        batch.copy_(torch.randn_like(batch))
        graph.replay()
        torch.cuda.empty_cache()  # frees while the replay runs
    assert not torch.equal(before, next(model.parameters()))
    digest_tensors("weights", *model.parameters())


if __name__ == "__main__":
    main()
