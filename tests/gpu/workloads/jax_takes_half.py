"""Opens the pool between two pauses, lets JAX preallocate as by default, and fills half of the card."""

import ctypes

import jax
import jax.numpy as jnp
from common import open_pool, pause, say

PIECES = 64


def card_bytes() -> int:
    total = ctypes.c_size_t()
    assert ctypes.CDLL("libcuda.so.1").cuDeviceTotalMem_v2(ctypes.byref(total), 0) == 0
    return total.value


def main() -> None:
    pause("imported")
    open_pool()
    pause()

    assert jax.default_backend() == "gpu"
    total = card_bytes()
    pieces = [jnp.full(total // 2 // PIECES // 4, index, jnp.int32) for index in range(PIECES)]
    assert [int(piece[-1]) for piece in pieces] == list(range(PIECES))
    say(f"result taken {sum(piece.nbytes for piece in pieces) / total}")


if __name__ == "__main__":
    main()
