# What the examples that start several processes share. They run in a temporary folder, and all end with the script.

set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
brisa=${BRISA:-$here/../../target/release/brisa}
PATH=$PATH:/usr/sbin
for program in "$brisa" nats-server curl; do
    command -v "$program" >/dev/null || { echo "$program is needed, and is not there" >&2; exit 2; }
done

folder=$(mktemp -d)
cd "$folder"
crash() { { kill -KILL "$@" && wait "$@"; } 2>/dev/null || true; }
trap 'exec 2>/dev/null; crash $(jobs -pr); rm -rf "$folder"' EXIT

nats_port=${NATS_PORT:-14222}
export NATS=nats://127.0.0.1:$nats_port

# Tries a command for up to 30 s.
await() {
    for _ in $(seq 300); do
        "$@" 2>/dev/null && return
        sleep 0.1
    done
    echo "gave up waiting for: $*" >&2
    tail -n 5 ./*.log >&2
    exit 1
}

start_nats() {
    rm -f nats.log
    nats-server -a 127.0.0.1 -p "$nats_port" -js -sd store 2>nats.log &
    nats_pid=$!
    await grep -q 'Server is ready' nats.log
}
