#!/usr/bin/env bash
# Three nodes roll readings up, and one is killed. Each minute still comes once, with all 1,200 of its readings.
source "$(dirname "$0")/../servers.sh"

# Makes the stream of one subject, in NATS's own protocol, so that no client has to be installed.
add_stream() {
    local config="{\"name\": \"$1\", \"subjects\": [\"$2\"]}"
    exec 3<>"/dev/tcp/127.0.0.1/$nats_port"
    printf 'CONNECT {}\r\nSUB reply 1\r\nPUB $JS.API.STREAM.CREATE.%s reply %d\r\n%s\r\n' "$1" ${#config} "$config" >&3
    grep -q stream_create_response <&3
    exec 3>&-
}
has_minutes() { [ "$(wc -l <minutes.jsonl)" -ge "$1" ]; }

start_nats
add_stream READINGS readings
add_stream MINUTES minutes
for node in 1 2 3; do
    "$brisa" run "$here/rollup.toml" --cluster "$NATS" --listen $((nats_port + node)) 2>"node-$node.log" &
    last_node=$!
    echo "Node $node's console is at http://localhost:$((nats_port + node))/"
done
"$brisa" run "$here/feed.toml" --state feed.state 2>feed.log &
"$brisa" run "$here/watch.toml" --state watch.state 2>watch.log > >(tee minutes.jsonl) &

await has_minutes 3
echo "Killing node 3. The others take its partitions over."
crash "$last_node"
await has_minutes 10
