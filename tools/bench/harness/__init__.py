"""Runs programs on the card with and without the shim. The benchmarks and the GPU tests share it."""
