"""Times ResNet-50 training steps on one fixed, synthetic batch. Given a count, it only takes that many."""

import os
import sys

import torch
import torchvision
from step_timer import time_steps, wait_for_turn

BATCH = int(os.environ.get("BATCH", "64"))


def main() -> None:
    torch.set_num_threads(1)  # several of these start at once
    torch.manual_seed(0)
    model = torchvision.models.resnet50()
    images = torch.randn(BATCH, 3, 224, 224)
    labels = torch.randint(1000, (BATCH,))
    wait_for_turn()

    model, images, labels = model.cuda(), images.cuda(), labels.cuda()
    if os.environ.get("RECORD_MEMORY_HISTORY"):
        torch.cuda.memory._record_memory_history(max_entries=100_000)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    if len(sys.argv) > 1:
        for _ in range(int(sys.argv[1])):
            step()
        torch.cuda.synchronize()
    else:
        time_steps(step, torch.cuda.synchronize, batch=3, seconds=0.8)


if __name__ == "__main__":
    main()
