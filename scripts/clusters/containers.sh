# shellcheck shell=bash

need_podman() { :; }
