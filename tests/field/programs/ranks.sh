#!/bin/sh
# Usage: ranks.sh COUNT COMMAND [ARGUMENT...]
#
# Runs the command COUNT times at once, with RANK and WORLD_SIZE as torchrun sets them, and fails if
# any rank does. The ranks find each other through files whose names begin with RENDEZVOUS_FILE.
set -eu

export WORLD_SIZE="$1" RENDEZVOUS_FILE="$HOME/rendezvous"
shift
rm -f "$RENDEZVOUS_FILE"*

pids=
for rank in $(seq 0 $((WORLD_SIZE - 1))); do
    RANK=$rank "$@" &
    pids="$pids $!"
done

status=0
for pid in $pids; do
    wait "$pid" || status=$?
done
exit "$status"
