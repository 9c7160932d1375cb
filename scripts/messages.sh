# shellcheck shell=bash
# What ./dev itself has to say.

say() { printf 'dev: %s\n' "$*"; }

die() {
  printf 'dev: error: %s\n' "$*" >&2
  exit 1
}
