#!/bin/sh
# Tells Snakemake how the task $1 stands.
if ! state=$(tierctl status "$1" 2>&1); then
	# A task that has left the history will never be heard of. A daemon that is away may be back.
	case $state in
	*"there is no task"*) echo failed ;;
	*) echo running ;;
	esac
	exit 0
fi
case $(printf '%s\n' "$state" | awk '$1 == "state" { print $2; exit }') in
SUCCESS) echo success ;;
FAIL) echo failed ;;
*) echo running ;;
esac
