"""What the PyTorch workloads share."""

import torch
from common import digest, version


def start(deterministic: bool = True) -> None:
    version("PyTorch", torch.__version__)
    torch.manual_seed(0)
    if deterministic:
        torch.use_deterministic_algorithms(True)


def digest_tensors(name: str, *tensors: torch.Tensor) -> None:
    digest(name, *(tensor.detach().cpu().numpy() for tensor in tensors))


def small_model() -> torch.nn.Module:
    layers = (torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 256))
    return torch.nn.Sequential(*layers).to("cuda")


def train_step(model: torch.nn.Module, optimizer: torch.optim.Optimizer, batch: torch.Tensor) -> None:
    optimizer.zero_grad()
    (model(batch) - batch).square().mean().backward()
    optimizer.step()
