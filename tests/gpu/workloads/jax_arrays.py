"""Runs a jitted gradient, a sort and an FFT in JAX. With `async`, its allocator must be cuda_async."""

import sys

import jax
import jax.numpy as jnp
import numpy
from common import digest, open_pool, require_stream_ordered, version


def score(weights: jax.Array, x: jax.Array) -> jax.Array:
    return jax.nn.relu(x @ weights + 1).sum()


def main() -> None:
    open_pool()
    version("JAX", jax.__version__)
    assert jax.default_backend() == "gpu"

    # Small integers: their sums are exact, whichever kernels the autotuner picks.
    random = numpy.random.default_rng(0)
    weights, x = (jnp.asarray(random.integers(-2, 3, (256, 256)), jnp.float32) for _ in range(2))
    digest("gradient", numpy.asarray(jax.jit(jax.grad(score))(weights, x) + 1000))

    noise = jax.random.uniform(jax.random.key(0), (1 << 22,))
    digest("sorted", numpy.asarray(jnp.sort(noise)))
    digest("spectrum", numpy.asarray(jnp.fft.rfft(noise)))
    if "async" in sys.argv:
        probe = jnp.ones(1 << 25, jnp.float32).block_until_ready()
        require_stream_ordered(probe.unsafe_buffer_pointer(), probe.nbytes)


if __name__ == "__main__":
    main()
