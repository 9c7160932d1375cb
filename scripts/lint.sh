# shellcheck shell=bash
# ./dev lint. Every linter runs even after one has failed, so that one pass shows all there is to fix.

PYTHON_LINTERS=(ruff==0.17.8 mypy==2.5.0 deno==2.9.8)

# Runs a command on the project's files that match: with_files PATTERN... -- COMMAND...
# It asks the file system and not git, which an unpacked archive does not have.
with_files() {
  local tests=(-false) files
  while [[ $1 != -- ]]; do
    tests+=(-o -path "$1")
    shift
  done
  shift
  mapfile -d '' files < <(find dev .ci deploy examples hooks packaging python scripts shim tests text tools tracer -type f \( "${tests[@]}" \) -print0 | sort -z)
  ((${#files[@]} == 0)) || "$@" "${files[@]}"
}

lint_clang_format() { with_files '*.h' '*.cpp' '*.c' '*.cu' '*.cuh' -- clang-format --dry-run --Werror; }

# Not the .cu files: nvcc's flags are not clang's.
lint_clang_tidy() { python3 scripts/tidy.py --jobs "$JOBS" "$BUILD_DIR"; }

lint_ruff() {
  local status=0
  with_files '*.py' -- "$DEPS/venv/bin/python" -m ruff check --quiet || status=1
  with_files '*.py' -- "$DEPS/venv/bin/python" -m ruff format --quiet --diff || status=1
  return $status
}

lint_mypy() { with_files 'packaging/*.py' 'python/*.py' 'scripts/*.py' 'tools/*.py' -- "$DEPS/venv/bin/python" -m mypy --strict; }

lint_shellcheck() { with_files dev .ci/run packaging/prerm '*.bash' '*.sh' -- shellcheck --external-sources; }

# The HTML report's files: their format, Deno's rules, and TypeScript's check of names and calls.
lint_deno() {
  local status=0
  local deno=(env -C tools/html/page DENO_NO_UPDATE_CHECK=1 DENO_DIR="$DEPS/deno" "$DEPS/venv/bin/deno" --quiet)
  "${deno[@]}" fmt --check || status=1
  "${deno[@]}" lint || status=1
  "${deno[@]}" check main.js || status=1
  return $status
}

need_linters() {
  need_packages command:clang-format:clang-format command:clang-tidy-22:clang-tidy-22 \
    command:shellcheck:shellcheck
  need_python_tools "${PYTHON_LINTERS[@]}" "$HATCHLING"
  need_python_testers
}

command_lint() {
  (($# == 0)) || die "usage: ./dev lint"
  need_linters
  configure

  local linter failed=()
  for linter in clang-format ruff mypy shellcheck deno clang-tidy; do
    say "$linter"
    "lint_${linter//-/_}" || failed+=("$linter")
  done
  ((${#failed[@]} == 0)) || die "findings from ${failed[*]}"
  say "no findings"
}
