#!/bin/bash
# Slurm's Prolog: records, as root and once for each job and node, what the job is granted.
# task-prolog.sh cannot find that out itself, as it runs for each task, and among variables that the user sets.
# shellcheck source-path=SCRIPTDIR

export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
umask 022

put() { cat >"$1.$$" && mv -f "$1.$$" "$1"; }

# The first line tells task-prolog.sh what to do, and the others are the library's path or the messages.
conclude() {
  local verdict=$1 message
  shift
  printf '%s\n' "$verdict" "$@" | put "$record/verdict"
  [[ $verdict == error || $verdict == warning ]] || return 0
  for message in "$@"; do logger -t hbmshim -p "daemon.${verdict/error/err}" -- "job $job: $message" 2>/dev/null; done
}

print_grant() {
  local key value
  echo "# Job $job, in the partition $partition and with the QOS $qos."
  printf '%s\n' "limit = $limit" "group = slurm-$job" "runtime_dir = $MEETING_PLACE"
  for key in "${LIBRARY_KEYS[@]}"; do
    value=$(site_value "$key" "$partition" "$qos")
    [[ -z $value ]] || echo "$key = $value"
  done
}

main() {
  local here job record overbook answer
  here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
  source "$here/places.sh"
  source "$here/site-config.sh"
  source "$here/allocation.sh"
  source "$here/limit.sh"

  job=$(job_of_prolog)
  record=$RECORDS/$job
  mkdir -p "$record" && : >"$record/component-$SLURM_JOB_ID" || return
  # Jobs fill /tmp, and before 5.1 bash needs a file even for a here-string.
  export TMPDIR=$record
  # This spares the controller a question for each job without a GPU.
  [[ -n ${SLURM_JOB_GPUS-}${SLURM_HET_JOB_ID-} ]] || { conclude nothing; return; }

  [[ ! -e $SITE_CONFIG && ! -L $SITE_CONFIG ]] || read_site_config "$SITE_CONFIG"
  # The job may well have whole cards, so a controller that is slow to answer must not end it.
  ask scontrol --details show job "$job" ||
    { conclude warning "${mistakes[@]}" "any shards of this job are not enforced, since $trouble"; return; }
  read_allocation "$job" "$SLURMD_NODENAME" "$answer" || { conclude error "${mistakes[@]}" "$trouble"; return; }
  ((${#held[@]} > 0)) || { conclude nothing; return; }

  check_with_hbmshim "$SITE_CONFIG" "${here%/*/*/*}/bin/hbmshim"
  overbook=$(site_value overbook "$partition" "$qos")
  find_limit "${overbook:-100%}" || mistakes+=("$trouble")
  install -d -m 1777 "$MEETING_PLACE" || mistakes+=("cannot make $MEETING_PLACE")
  print_grant | put "$record/grant.conf" || mistakes+=("cannot write $record/grant.conf")
  if ((${#mistakes[@]} > 0)); then conclude error "${mistakes[@]}"; else conclude preload "$library"; fi
}

if [[ ! ${SLURM_JOB_ID-} =~ ^[0-9]+$ ]]; then
  echo "hbmshim: error: SLURM_JOB_ID is not set; slurmd runs this as its Prolog, and check.sh tries the config" >&2
  exit 2
fi
(main)
# Any other status would drain the node.
exit 0
