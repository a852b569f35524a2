#!/usr/bin/env bash
# Each machine needs `pip install ".[jobs]"`.
# On the head:       by_hand.sh            then copy ~/.ray/auth_token to the other machines
# On each other one: by_hand.sh HEAD       Ctrl-C takes the machine out again
# Then, on the head: ratesweep run study.yaml cluster.address=auto
# or from a laptop:  ssh -NL 8265:127.0.0.1:8265 HEAD &
#                    ratesweep submit study.yaml --address http://127.0.0.1:8265
# Export RAY_AUTH_MODE=token for those commands too.
set -euo pipefail
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0

if (($# == 0)); then
    ray get-auth-token --generate >/dev/null
    exec ray start --block --head --port=6379
fi
exec ray start --block --address="$1:6379"
