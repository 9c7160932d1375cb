"""A user's tests with PyTorch's cache on. test_python.py runs them in this order, and one must fail."""

import gc

import hbmshim
import pytest
import torch

MIB = 1 << 20
kept = []


def train():
    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048, device="cuda") for _ in range(4)))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.ones(512, 2048, device="cuda")).square().mean().backward()
        optimizer.step()


@pytest.mark.gpu_budget("80M")
def test_starts_cuda():
    torch.ones(64 * MIB, dtype=torch.uint8, device="cuda")


@pytest.mark.gpu_budget("16M")
def test_starts_cublas():
    matrix = torch.ones(1024, 1024, device="cuda")
    assert (matrix @ matrix)[0, 0].item() == 1024


def test_leaves_tensors_and_a_full_cache():
    kept.append(torch.full((512 * MIB,), 7, dtype=torch.uint8, device="cuda"))
    torch.empty(1024 * MIB, dtype=torch.uint8, device="cuda")
    train()


@pytest.mark.gpu_budget("256M")
def test_brief_peak():
    reserved = torch.cuda.memory_reserved()
    weights = torch.empty(128 * MIB, dtype=torch.uint8, device="cuda")
    scratch = torch.empty(256 * MIB, dtype=torch.uint8, device="cuda")
    del weights, scratch
    assert torch.cuda.memory_reserved() == reserved, "CUDA must have seen none of this"


@pytest.mark.gpu_budget("500M")
def test_training(record_property):
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    with hbmshim.range("training"):
        train()
    record_property("pytorchs_peak", torch.cuda.max_memory_allocated() - before)


def test_trim_and_swap():
    # A segment of its own: a workspace of cuBLAS may keep the older ones in the cache.
    torch.empty(2048 * MIB, dtype=torch.uint8, device="cuda")
    mapped = hbmshim.stats().mapped_bytes
    assert hbmshim.stats().live_bytes >= torch.cuda.memory_reserved()
    torch.cuda.empty_cache()
    hbmshim.trim()
    assert hbmshim.stats().mapped_bytes <= mapped - 1024 * MIB
    assert hbmshim.swap_out()
    assert hbmshim.stats().swapped_bytes >= 512 * MIB
    assert (kept[0].min().item(), kept[0].max().item()) == (7, 7)
    assert hbmshim.stats().swapped_bytes == 0
