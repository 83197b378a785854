#!/usr/bin/env bash
# Two sites share a quota. They go on answering while the server between them is down, and never overspend.
source "$(dirname "$0")/../servers.sh"

eu=$((nats_port + 1)) us=$((nats_port + 2))
ask() { curl -sf "127.0.0.1:${!1}" -d "{\"customer\": \"acme\", \"cost\": $2}"; }
spend() { echo "  $1 is asked for $2: $(ask "$@")"; }
reads() { [[ $(ask "$1" 0) == *"\"total\":$2"[,}]* ]]; }
converge() {
    await reads eu "$1"
    await reads us "$1"
    echo "  both read $1"
}

start_nats
for site in eu us; do
    SITE=$site LISTEN=${!site} "$brisa" run "$here/quota.toml" --state "$site.state" 2>"$site.log" &
    await reads $site 0
done

echo "Connected:"
spend eu 10
spend us 20
converge 30

echo "With the server down, each keeps to its half of 100:"
crash "$nats_pid"
spend eu 40
spend eu 1
spend us 25

echo "With the server back:"
start_nats
converge 95
