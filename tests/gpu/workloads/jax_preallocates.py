"""Lets JAX preallocate as it does by default, and reports how much that is."""

import jax
import jax.numpy as jnp
from common import pause, say


def main() -> None:
    pause()
    assert jax.default_backend() == "gpu"
    assert int(jnp.arange(1024).sum()) == 1024 * 1023 // 2
    say(f"result preallocated {jax.devices()[0].memory_stats()['bytes_limit']}")
    pause("computed")


if __name__ == "__main__":
    main()
