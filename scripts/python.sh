# shellcheck shell=bash
# What tests/python needs. mypy needs the same, to check the package against their types.

need_python_testers() {
  need_python_tools "$PYTEST" pytest-xdist==3.9.0 jupyter_client==8.10.0 ipykernel==7.4.0
}
