# shellcheck shell=bash disable=SC2034
# The paths on which the scripts agree.

SITE_CONFIG=/etc/hbmshim-slurm.conf
# A folder for each job, which only root can write to.
RECORDS=/run/hbmshim-slurm
# Not in /dev/shm, since job_container/tmpfs gives each job its own, and logind empties it when a user logs out.
MEETING_PLACE=/run/hbmshim

# The tasks of a heterogeneous job see only the id of its first component, so all components share one record.
job_of_prolog() { echo "${SLURM_HET_JOB_ID:-$SLURM_JOB_ID}"; }
