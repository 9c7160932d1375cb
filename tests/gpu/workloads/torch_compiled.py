"""Runs a function forwards and backwards through torch.compile."""

import torch
from torch_common import digest_tensors, start


def score(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return (torch.relu(x @ weights + 1) * 2).sum(dim=1)


def small_integers(rows: int, columns: int) -> torch.Tensor:
    """Their sums are exact, whichever order the autotuner picks."""
    return torch.randint(-2, 3, (rows, columns), device="cuda").float()


def main() -> None:
    start(deterministic=False)
    compiled = torch.compile(score, fullgraph=True)
    weights = small_integers(128, 256).requires_grad_()
    for step in range(3):
        x = small_integers(512, 128)
        scores = compiled(x, weights)
        (gradient,) = torch.autograd.grad(scores.sum(), weights)
        assert torch.equal(scores, score(x, weights))
        digest_tensors(f"step.{step}", scores, gradient)


if __name__ == "__main__":
    main()
