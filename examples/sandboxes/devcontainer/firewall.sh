#!/bin/sh
# Lets this network namespace reach port 443 of the names that are given, and nothing else.
#
# The names are looked up once and pinned in /etc/hosts, so that DNS can be shut too.
set -eu

addresses=
for name in "$@"; do
  found=$(getent ahostsv4 "$name" | awk '$2 == "STREAM" { print $1 }')
  [ -n "$found" ] || { echo "cannot resolve $name" >&2; exit 1; }
  for address in $found; do
    echo "$address $name" >>/etc/hosts
    addresses="$addresses$address,"
  done
done

# An inet table filters IPv4 and IPv6 alike. 127.0.0.11 is Docker's resolver, which forwards any name.
nft -f - <<RULES
table inet agent {
  chain output {
    type filter hook output priority filter; policy drop
    ip daddr 127.0.0.11 reject
    oif lo accept
    ip daddr { $addresses } tcp dport 443 accept
    reject
  }
}
RULES
