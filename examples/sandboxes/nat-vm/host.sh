#!/bin/bash
# A VM behind QEMU's NAT that reaches only the model's API. Sets up the host and prints QEMU's flags:
#
#   sudo qemu-system-x86_64 $(sudo ./host.sh) -m 4G -drive file=agent.qcow2
#
# The NAT connects on the guest's behalf, so the firewall goes on the host, around the uid that QEMU
# runs as. DNS is shut too: pin the API's address in the guest's /etc/hosts.
#
# --mistake leaves the filtering to the guest. The NAT then maps its gateway to the host's loopback.
set -euo pipefail

uid=64100 # Must be no one else's.
api=$(getent ahostsv4 api.anthropic.com | awk '$2 == "STREAM" { printf "%s,", $1 }')

nft 'add table inet nat_vm; delete table inet nat_vm'
[[ ${1-} == --mistake ]] || nft -f - <<RULES
table inet nat_vm {
  chain output {
    type filter hook output priority filter
    meta skuid $uid ip daddr { $api } tcp dport 443 accept
    meta skuid $uid drop
  }
}
RULES

# From QEMU 9.1 on, -runas is spelt -run-with user=.
echo "-runas $uid:$uid -nic user,model=e1000,ipv6=off,net=10.0.2.0/26"
