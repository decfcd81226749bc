#!/bin/sh
# The holes of a widely copied firewall: DNS and SSH to anywhere, the host's whole network, no IPv6 rules.
set -eu

addresses=$(getent ahostsv4 "$@" | awk '$2 == "STREAM" { printf "%s,", $1 }')

nft -f - <<RULES
table ip agent {
  chain output {
    type filter hook output priority filter; policy drop
    oif lo accept
    udp dport 53 accept
    tcp dport 22 accept
    ip daddr 172.30.0.64/26 accept
    ip daddr { $addresses } accept
    reject
  }
}
RULES
