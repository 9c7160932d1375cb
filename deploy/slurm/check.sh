#!/bin/bash
# Checks the site's config, or the file that is named, before a job meets it.
# shellcheck source-path=SCRIPTDIR

export LC_ALL=C
here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
source "$here/places.sh"
source "$here/site-config.sh"
command=${here%/*/*/*}/bin/hbmshim

if (($# > 1)) || [[ ${1-} == -* ]]; then
  echo "usage: $0 [FILE]    checks FILE, or $SITE_CONFIG" >&2
  [[ $1 == -h || $1 == --help ]]
  exit
fi
file=${1-$SITE_CONFIG}

# A misspelt name is no mistake to a prolog, which just finds no job that matches.
check_names() {
  local kind=$1 section known
  shift
  for section in "${!sections[@]}"; do
    [[ $section == "$kind "* ]] || continue
    [[ -v known ]] || known=$(timeout 30 "$@" 2>&1) ||
      { mistakes+=("cannot check the name in [$section], since $1 failed: ${known##*$'\n'}") && return; }
    [[ $'\n'$known$'\n' == *$'\n'"${section#* }"$'\n'* ]] ||
      mistakes+=("${sections[$section]}: Slurm has no $section; it has: ${known//$'\n'/ }")
  done
}

# The library says what of a grant the machine's own config would override. Root is free of max_priority,
# so another user asks, who may not reach root's TMPDIR.
check_against_machine() {
  local key grant line as_user=()
  ((EUID != 0)) || as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
  grant=$(mktemp -p /tmp) && chmod 644 "$grant" || return
  for key in all/ "${!site[@]}"; do
    printf '%s\n' "limit = 1%" "group = slurm-JOB" >"$grant"
    [[ " ${LIBRARY_KEYS[*]} " != *" ${key##*/} "* ]] || echo "${key##*/} = ${site[$key]}" >>"$grant"
    while IFS= read -r line; do
      [[ $line == "hbmshim: warning: /etc/hbmshim.conf:"* || " ${mistakes[*]} " == *": ${line#hbmshim: *: }"* ]] ||
        mistakes+=("a job would be told: ${line#hbmshim: *: }")
    done < <("${as_user[@]}" env -i PATH="$PATH" HBMSHIM_LOG=warn HBMSHIM_GRANT="$grant" "$command" run -- true 2>&1)
  done
  rm -f "$grant"
}

# The prolog has this PATH, and not the caller's.
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
[[ $# == 0 && ! -e $file && ! -L $file ]] || read_site_config "$file"
check_with_hbmshim "$file" "$command"
((${#mistakes[@]} > 0)) || check_against_machine
if command -v scontrol >/dev/null; then
  check_names partition sinfo --all --noheader --format=%R
  check_names qos sacctmgr --noheader --parsable2 show qos format=name
else
  mistakes+=("there is no scontrol in $PATH; set slurm_bin in $file")
fi

if ((${#mistakes[@]} > 0)); then
  printf 'hbmshim: error: %s\n' "${mistakes[@]}" >&2
  exit 1
fi
echo "Found no mistake. Jobs with shards get $library."
