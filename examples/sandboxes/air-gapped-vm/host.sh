#!/bin/bash
# A VM with no network card, clipboard or USB, and one read-only share. Prints QEMU's flags:
#
#   qemu-system-x86_64 $(INPUT=/srv/input ./host.sh) -m 4G -drive file=agent.qcow2
#
# In the guest: mount -t 9p -o trans=virtio,ro,noexec input /input
#
# --mistake adds the port of a guest agent, which carries the clipboard across the gap.
set -euo pipefail

echo "-nic none -virtfs local,path=${INPUT:?name the folder to share},mount_tag=input,security_model=none,readonly=on"
if [[ ${1-} == --mistake ]]; then
  echo "-chardev qemu-vdagent,id=agent,clipboard=on -device virtio-serial"
  echo "-device virtserialport,chardev=agent,name=com.redhat.spice.0"
fi
