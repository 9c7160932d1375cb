"""A user's tests. test_budget.py runs them, and knows which must fail."""

import subprocess
import sys
import unittest

import card
import pytest

kept = []


@pytest.fixture(scope="module")
def cache():
    return card.Cache(200)


@pytest.mark.gpu_budget(0)
def test_without_cuda():
    pass


@pytest.mark.gpu_budget("10M")
def test_that_starts_cuda():
    card.free(card.allocate(12))


def test_without_budget(cache):
    kept.extend([card.allocate(100), card.allocate(100), cache.tensor(50)])


@pytest.mark.gpu_budget("8 MiB")
def test_exactly_within():
    for _ in range(3):
        card.free(card.allocate(8))


@pytest.mark.gpu_budget(size="0.03125gb")
def test_brief_peak():
    card.free(kept.pop(0))
    card.free(card.allocate(2))
    weights = card.allocate(10)
    scratch = card.allocate(30)
    card.free(scratch)
    card.free(weights)


@pytest.mark.gpu_budget(16 << 20)
def test_tensors_in_an_old_segment(cache):
    small = card.allocate(4)
    cache.drop(cache.tensor(20))
    card.free(small)


@pytest.mark.gpu_budget("16M")
def test_tensor_in_a_new_segment():
    card.Cache(100).tensor(6)


@pytest.mark.gpu_budget("16M")
def test_child():
    subprocess.run([sys.executable, "-c", "import card; card.allocate(24)"], check=True)


@pytest.mark.gpu_budget("1M")
def test_own_failure():
    card.free(card.allocate(2))
    raise KeyError("its own")


@pytest.mark.gpu_budget("1M")
def test_own_skip():
    pytest.skip("no such card")


@pytest.mark.gpu_budget("lots")
def test_bad_size():
    pass


@pytest.mark.gpu_budget
def test_no_size():
    pass


@pytest.mark.gpu_budget("1M")
class TestClass(unittest.TestCase):
    def test_inherits(self):
        card.free(card.allocate(2))

    @pytest.mark.gpu_budget(None)
    def test_lifts(self):
        card.free(card.allocate(2))


@pytest.mark.gpu_budget("1G")
def test_long():
    for _ in range(4000):
        card.free(card.allocate(1))
