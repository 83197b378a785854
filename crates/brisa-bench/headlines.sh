#!/usr/bin/env bash
# Measures each figure in the README. It takes about a quarter of an hour, on a machine that does nothing else.
# It needs redis-server, OpenSSL's headers, and a python3 with duckdb.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo build --locked --release --workspace

while read -r workload; do
    echo "== $workload"
    # shellcheck disable=SC2086
    target/release/brisa-bench $workload </dev/null
done <<END
keyed --keys 1000
keyed --keys 1000000
keyed-strings
wordcount
nexmark
query
query --format jsonl
query --query sessions
convert
latency
checkpoint --keys 1000000
http-batch --rounds 3
END
