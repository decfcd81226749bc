#!/bin/bash
# A VM whose one way out is a proxy on the host. Sets up the host and prints QEMU's flags:
#
#   sudo qemu-system-x86_64 $(sudo ./host.sh) -m 4G -drive file=agent.qcow2
#
# Give the guest the address 172.30.0.66/26, no gateway, and https_proxy=http://172.30.0.65:3128.
#
# --mistake leaves the host's other ports open, and the proxy's pattern without its anchors.
set -euo pipefail

state=/run/host-only-vm
pattern='^api\.anthropic\.com$'
[[ ${1-} != --mistake ]] || pattern='api\.anthropic\.com'

ip link show agent0 &>/dev/null || ip tuntap add agent0 mode tap
ip address replace 172.30.0.65/26 dev agent0
ip link set agent0 up

nft 'add table inet host_only_vm; delete table inet host_only_vm'
nft -f - <<'RULES'
table inet host_only_vm {
  chain input {
    type filter hook input priority filter
    iifname agent0 ip daddr 172.30.0.65 tcp dport 3128 accept
    iifname agent0 drop
  }
  chain forward {
    type filter hook forward priority filter
    iifname agent0 drop
  }
}
RULES
[[ ${1-} != --mistake ]] || nft flush chain inet host_only_vm input

mkdir -p $state
echo "$pattern" >$state/allowed
cat >$state/tinyproxy.conf <<CONFIG
Listen 172.30.0.65
Port 3128
Allow 172.30.0.66
PidFile "$state/pid"
Filter "$state/allowed"
FilterType ere
FilterDefaultDeny Yes
ConnectPort 443
CONFIG
if [[ -e $state/pid ]]; then
  kill -USR1 "$(<$state/pid)" # Reloads the list.
else
  tinyproxy -c $state/tinyproxy.conf </dev/null &>$state/log
fi

echo "-nic tap,model=e1000,ifname=agent0,script=no,downscript=no"
