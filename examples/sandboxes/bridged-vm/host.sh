#!/bin/bash
# A VM on the host's own network, cut off from every machine there. Sets up the host and prints QEMU's flags:
#
#   sudo qemu-system-x86_64 $(sudo BRIDGE=br0 ROUTER=192.168.1.1 ./host.sh) -m 4G -drive file=agent.qcow2
#
# Bridging is no sandbox by itself, and ../host-only-vm is the simpler way. If the VM must be bridged,
# filter its port. Give the guest a fixed address, and pin the API's in its /etc/hosts.
#
# --mistake is plain bridging: the host is a neighbour, with its SSH and its databases in reach.
set -euo pipefail

: "${BRIDGE:?name the bridge}" "${ROUTER:?give the address of the router}"
api=$(getent ahostsv4 api.anthropic.com | awk '$2 == "STREAM" { printf "%s,", $1 }')

ip link show agent0 &>/dev/null || ip tuntap add agent0 mode tap
ip link set agent0 master "$BRIDGE" up

nft 'add table netdev bridged_vm; delete table netdev bridged_vm'
[[ ${1-} == --mistake ]] || nft -f - <<RULES
table netdev bridged_vm {
  chain from_guest {
    type filter hook ingress device agent0 priority filter; policy drop
    arp operation reply accept
    arp daddr ip $ROUTER accept
    ip daddr { $api } tcp dport 443 accept
  }
}
RULES

echo "-nic tap,model=e1000,ifname=agent0,script=no,downscript=no"
