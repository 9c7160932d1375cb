"""Trains a small network, and keeps a tensor of each step that it should have dropped.

Given a count, it first takes that many steps without the leak.
"""

import sys

import torch

history = []


def remember(activations):
    history.append(activations.detach().repeat(8, 1))  # the planted leak


def main():
    layers = [torch.nn.Linear(1024, 2048), torch.nn.ReLU(), torch.nn.Linear(2048, 1024)]
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    batch = torch.randn(1024, 1024, device="cuda")
    for step in range(-int(sys.argv[1]) if sys.argv[1:] else 0, 20):
        optimizer.zero_grad()
        output = model(batch)
        output.square().mean().backward()
        optimizer.step()
        if step >= 0:
            remember(output)
    torch.cuda.synchronize()


main()
