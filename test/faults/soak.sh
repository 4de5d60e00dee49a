#!/bin/sh
# Runs random histories in batches, one on each core, and goes on after a failure.
# Usage: soak.sh TEST-BINARY HISTORIES SEED LOG-FOLDER
set -eu
binary=$1 histories=$2 seed=$3 logs=$4
size=250
batches=$(((histories + size - 1) / size))
mkdir -p "$logs"
rm -f "$logs"/batch-*.log

# shellcheck disable=SC2016 # the inner shell expands these
seq "$batches" | xargs -n 1 -P "$(getconf _NPROCESSORS_ONLN)" sh -c '
	log=$3/batch-$4.log
	if GOMAXPROCS=1 "$0" -test.v -test.run TestRandomHistories -rapid.checks "$1" -rapid.seed $(($2 * 1000000000000 + $4 * 1000000)) >"$log" 2>&1
	then echo "batch $4 passed"
	else echo "batch $4 FAILED: see $log, and replay with $(grep -m 1 -o -e "-rapid.seed=[0-9]*" "$log")"
	fi' "$binary" "$size" "$seed" "$logs"

# The test binary adds the batches up, and holds the excused cuts to their ceilings.
exec "$binary" -soak.logs "$logs"
