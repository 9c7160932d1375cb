# shellcheck shell=bash

need_slurm() { :; }
