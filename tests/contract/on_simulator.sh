#!/usr/bin/env bash
# Runs the programs of this folder on the simulated driver, which LD_LIBRARY_PATH must lead to.
#
#   on_simulator.sh contract <libhbmshim.so> <contract_tests> driver|sync|ordered|driver_pools
#   on_simulator.sh differential <libhbmshim.so> <differential_player> <seed> <steps>
#
# driver_pools is sync with stream-ordered allocations left to the driver.
set -euo pipefail

check=$1 shim=$2 program=$3 cards=16G
shift 3
# Not in the build folder, whose path may be too long for a socket's name.
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
unset LD_PRELOAD "${!HBMSHIM_@}"

fail() {
  echo "$*" >&2
  exit 1
}

# Takes the way, how many processes the pool must have served, and the program's arguments.
run() {
  local way=$1 processes=$2 log=$folder/$1.log status=0
  shift 2
  local variables=("CUDASIM_STATE=$folder/$way.cards" "CUDASIM_DEVICES=$cards")
  if [[ $way != driver ]]; then
    variables+=("LD_PRELOAD=$shim" "HBMSHIM_FREE=${way/driver_pools/sync}" "HBMSHIM_RUNTIME_DIR=$folder" HBMSHIM_LOG=info
      "TSAN_OPTIONS=${TSAN_OPTIONS:+$TSAN_OPTIONS:}atexit_sleep_ms=0")
  fi
  if [[ $way == driver_pools ]]; then variables+=(HBMSHIM_ASYNC=driver); fi
  env "${variables[@]}" "$program" "$@" 2>"$log" || status=$?
  if ((status != 0)); then
    cat "$log" >&2
    fail "$way: exit status $status"
  fi
  [[ $way != driver ]] || return 0
  local served
  served=$(grep -c 'served [1-9][0-9]* allocations from the pool' "$log") || true
  ((served >= processes)) || fail "$way: the pool served $served processes, not $processes"
}

case $check in
  contract)
    # The suite, five children that allocate, and the three processes of the IPC tests.
    run "$1" 9
    cards=16G,16G run "$1" 1 --gtest_filter='Ipc.ReachesACard*:Pool.APeerReaches*'
    ;;
  differential)
    for way in driver sync ordered; do
      run "$way" 2 --seed "$1" --steps "$2" >"$folder/$way"
      if ! diff "$folder/driver" "$folder/$way" >"$folder/differences"; then
        head -n 20 "$folder/differences"
        fail "$way: the play differs from the driver's"
      fi
    done
    grep '^total ' "$folder/driver" || fail "the player gave no totals"
    if grep -qE '^total .*=0( |$)' "$folder/driver"; then fail "a kind of step was never accepted or never refused"; fi
    ;;
  *) fail "unknown check: $check" ;;
esac
