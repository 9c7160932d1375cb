#!/bin/bash -p
# Slurm's TaskProlog: puts a task under the grant that prolog.sh has recorded for its job.
# Arguments, if any, are the site's own task prolog, which runs first.
#
# It runs among the user's variables. So -p keeps BASH_ENV and exported functions out, and it calls no other program.
# It also names the folder of records itself, since finding places.sh through a link would take one.

# Text is split without here-strings, for which bash before 5.1 needs room in /tmp.
set -f
IFS=$'\n'

record=/run/hbmshim-slurm/$SLURM_JOB_ID
preload=${LD_PRELOAD-}
grant=${HBMSHIM_GRANT-}

# Slurm applies what the site's prolog prints only afterwards, so its LD_PRELOAD has to be picked up here.
if (($# > 0)); then
  output=$("$@")
  status=$?
  printf '%s\n' "$output"
  ((status == 0)) || exit "$status"
  for line in $output; do
    [[ $line =~ ^export\ +LD_PRELOAD\ *=(.*) ]] && preload=${BASH_REMATCH[1]}
    [[ $line =~ ^unset\ +LD_PRELOAD\ *$ ]] && preload=
  done
fi

# The library goes last, as with `hbmshim run`, and only once.
export_preload() {
  local entry kept=() IFS=$': \n'
  for entry in $preload; do
    [[ -z $entry || ${entry##*/} == libhbmshim.so* ]] || kept+=("$entry")
  done
  kept+=("$@")
  if ((${#kept[@]} > 0)); then echo "export LD_PRELOAD=${kept[*]}"; else echo "unset LD_PRELOAD"; fi
}

verdict=(nothing)
if [[ -r $record/verdict ]]; then
  mapfile -t verdict <"$record/verdict"
elif [[ -n ${SLURM_JOB_GPUS-}${SLURM_STEP_GPUS-} ]]; then
  verdict=(warning "any shards of this job are not enforced, since $record is missing; is prolog.sh among Slurm's Prologs?")
fi

case ${verdict[0]} in
  preload)
    export_preload "${verdict[1]}"
    echo "export HBMSHIM_GRANT=$record/grant.conf"
    exit 0
    ;;
  error)
    printf 'print hbmshim: error: %s\n' "${verdict[@]:1}" \
      "job $SLURM_JOB_ID cannot have its shards on $SLURMD_NODENAME; please tell an administrator"
    exit 1
    ;;
  warning) [[ ${SLURM_LOCALID-0} != 0 ]] || printf 'print hbmshim: warning: %s\n' "${verdict[@]:1}" ;;
esac

# A job that was submitted from one with shards has inherited that one's variables.
if [[ $grant == "${record%/*}"/* ]]; then
  export_preload
  echo "unset HBMSHIM_GRANT"
fi
