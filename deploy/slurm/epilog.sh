#!/bin/bash
# Slurm's Epilog: removes the record that prolog.sh made, once the job's last component has left the node.
# shellcheck source-path=SCRIPTDIR

export PATH=/usr/bin:/bin

if [[ ${SLURM_JOB_ID-} =~ ^[0-9]+$ ]] && source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/places.sh"; then
  record=$RECORDS/$(job_of_prolog)
  rm -f "$record/component-$SLURM_JOB_ID"
  compgen -G "$record/component-*" >/dev/null || rm -rf "$record"
fi
# Any other status would drain the node.
exit 0
