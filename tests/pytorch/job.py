"""job.py CACHE SCENE: trains a small model, and prints as JSON what PyTorch and the cache know."""

import ctypes
import json
import sys

import torch

WIDTH = 256


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.Linear(WIDTH, 4 * WIDTH)
        self.down = torch.nn.Parameter(torch.randn(4 * WIDTH, WIDTH) / WIDTH)

    def forward(self, x):
        return x + torch.relu(self.up(x)) @ self.down


def bytes_of(tensors):
    return sum(one.numel() * one.element_size() for one in tensors if torch.is_tensor(one))


class Job:
    def __init__(self, optimizer=torch.optim.AdamW, **options):
        self.model = torch.nn.Sequential(*(Block() for _ in range(4)))
        self.optimizer = optimizer(self.model.parameters(), lr=1e-4, **options)

    def passes(self, rows=16):
        loss = self.model(torch.ones(rows, WIDTH)).mean()
        loss.backward()
        return loss

    def steps(self, count):
        for _ in range(count):
            self.optimizer.zero_grad(set_to_none=True)
            self.passes()
            self.optimizer.step()

    def truth(self):
        weights = list(self.model.parameters())
        state = [value for one in self.optimizer.state.values() for value in one.values()]
        figures = (ctypes.c_int64 * 4)()
        cache.figures(figures)
        return {
            "kinds": {
                "weights": bytes_of(weights),
                "gradients": bytes_of(weight.grad for weight in weights),
                "optimizer_state": bytes_of(state),
            },
            **dict(zip(("allocated", "peak", "reserved", "count"), figures, strict=True)),
        }

    def until_refused(self, work):
        try:
            work()
        except RuntimeError as error:
            assert "out of memory" in str(error)
            return self.truth()
        raise AssertionError("the memory did not run out")


def large_batch():
    job = Job()
    job.steps(8)
    return job.until_refused(lambda: job.passes(20_000))


def closure_with_momentum():
    job = Job(torch.optim.SGD, momentum=0.9)
    for _ in range(3):
        job.optimizer.zero_grad(set_to_none=True)

        def closure():
            return job.passes()

        job.optimizer.step(closure)
    return job.until_refused(lambda: torch.empty(1 << 30))


def first_backward_pass():
    job = Job()
    output = job.model[1:](middle := job.model[0](torch.ones(16, WIDTH)))
    middle.register_hook(lambda _: torch.empty(1 << 30))
    return job.until_refused(output.mean().backward)


def late_leak():
    job = Job()
    job.steps(150)
    kept = []

    def leak():
        while True:
            job.steps(1)
            kept.append(torch.empty(1 << 20))  # the leak

    return job.until_refused(leak)


def caught():
    job = Job()
    job.steps(4)
    job.until_refused(lambda: torch.empty(1 << 30))
    job.steps(4)
    return job.truth()


def profiled():
    job = Job()
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        job.steps(1)
    return {"profile": [one.nbytes() for one in profile.kineto_results.events() if one.name() == "[memory]"]}


cache = ctypes.CDLL(sys.argv[1])
cache.install()
print(json.dumps(globals()[sys.argv[2]]()))
