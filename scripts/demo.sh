# shellcheck shell=bash
# ./dev demo.

# Takes a file and a command. Prints the command's output indented, and keeps it in the file.
show_run() {
  local kept=$1
  shift
  "$@" 2>&1 | tee "$kept" | sed 's/^/  /'
}

# A timed line of the demo reads "64 MiB: 24 blocks filled and verified, 812.40 us a pair".
show_speed_up() {
  awk -F '[:,]' '
    !/ us a pair$/ { next }
    NR == FNR { without[$1] = $3 + 0; next }
    $3 + 0 > 0 { printf "  %s: %.1f times\n", $1, without[$1] / $3 }' "$1" "$2"
}

command_demo() {
  case $* in
    --no-build) ;;
    '')
      configure -DHBMSHIM_TESTS=ON
      compile hbmshim hbmshim_command hbmshim_demo nvmlsim
      ;;
    *) die "usage: ./dev demo [--no-build]" ;;
  esac
  need_built bin/hbmshim bin/hbmshim-demo lib/libhbmshim.so

  local demo=("$BUILD_DIR/bin/hbmshim-demo") on_gpu=true
  echo
  if ! has_gpu; then
    on_gpu=false
    need_built sim/libcuda.so.1
    export LD_LIBRARY_PATH=$BUILD_DIR/sim${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    demo+=(--no-timing)
    printf '%s\n' "No NVIDIA GPU was found, so this runs on the simulated driver." \
      "It shows what the pool does, and says nothing about speed." ""
  fi

  OUTPUTS=$(mktemp -d)
  trap 'rm -rf "$OUTPUTS"' EXIT
  echo "Without the shim: hbmshim-demo"
  show_run "$OUTPUTS/without" "${demo[@]}" || die "the demo failed without the shim"
  printf '\nWith the shim: hbmshim run --log info -- hbmshim-demo\n'
  show_run "$OUTPUTS/with" "$BUILD_DIR/bin/hbmshim" run --log info --log-file stderr -- "${demo[@]}" ||
    die "the demo failed with the shim"
  if $on_gpu; then
    printf '\nSpeed-up of a pair of cuMemAlloc and cuMemFree (medians; ./dev bench measures with more care):\n'
    show_speed_up "$OUTPUTS/without" "$OUTPUTS/with"
  fi
}
