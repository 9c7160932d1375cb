"""The benchmark's sections. Each has a `measure(bench)`, which runs its contenders and judges its targets."""
