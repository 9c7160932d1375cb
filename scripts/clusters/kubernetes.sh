# shellcheck shell=bash

need_kubernetes() { :; }
