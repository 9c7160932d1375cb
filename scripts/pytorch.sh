# shellcheck shell=bash
# The builds of PyTorch for the CPU that tests/pytorch trains in. PyPI has only those for CUDA on x86-64.

# Debian's is the old one.
need_pytorch() {
  need_packages file:/usr/lib/python3/dist-packages/torch/__init__.py:python3-torch header:c10/core/Allocator.h:libtorch-dev \
    library:libopenblas.so.0:libopenblas0-serial # or it multiplies matrices with the reference BLAS
  need_python_tools "$PYTEST"
}

# The test of the new one is skipped without it.
offer_new_pytorch() {
  [[ ! -d $DEPS/pytorch ]] && has_command micromamba || return 0
  micromamba create -y -q -p "$DEPS/pytorch" -c conda-forge python=3.12 'pytorch=2.13=cpu_generic*' nomkl
}
