#!/bin/bash
# debian.sh TOOLS OVERLAY MODULE...: prepares and runs the Debian guest, as 192.0.2.50 on the host's bridge.
# The folder OVERLAY is copied over its disk. The MODULEs, in this order, let the kernel mount that disk.
set -euo pipefail
tools=$1 overlay=$2
shift 2
mkdir -p /lab/debian/initrd/{dev,disk,modules}
cd /lab/debian

ssh-keygen -q -t ed25519 -N '' -f key
cat >ssh.conf <<END
Host guest
  HostName 192.0.2.50
  User root
  IdentityFile /lab/debian/key
  StrictHostKeyChecking no
  UserKnownHostsFile /dev/null
  LogLevel error
  KexAlgorithms curve25519-sha256
  ControlMaster auto
  ControlPath /lab/debian/%r.sock
  ControlPersist yes
END

cd initrd
cp -R "$overlay" overlay
install -D -t overlay/root/.ssh ../key.pub
mv overlay/root/.ssh/{key.pub,authorized_keys}
chmod 700 overlay/root
cp /targets.toml overlay/
mkdir -p overlay/etc/systemd/network
cp /etc/resolv.conf overlay/etc/
printf '%s\n' '[Match]' Name=eth0 '[Network]' Address=192.0.2.50/26 Gateway=192.0.2.1 LinkLocalAddressing=no \
  >overlay/etc/systemd/network/lab.network

cp /bin/busybox .
cp "$@" modules/
cat >init <<END
#!/busybox sh
set -e
for module in ${*##*/}; do /busybox insmod /modules/\$module; done
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /disk
/busybox cp -R /overlay/. /disk/
exec /busybox switch_root /disk /sbin/init
END
chmod +x init
find . | cpio --quiet -o -H newc >../initrd.cpio

ip tuntap add tap50 mode tap
ip link set tap50 master docker0 up
options=(
  console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests mitigations=off net.ifnames=0
  systemd.wants=systemd-networkd.service systemd.mask=getty.target systemd.default_timeout_start_sec=600
)
# With snapshot=on, writes go to a file in TMPDIR and the cached disk stays as it was built.
TMPDIR=/lab/debian exec qemu-system-x86_64 -m 2048 -smp 2 -nodefaults -display none -no-reboot -serial stdio \
  -kernel "$tools"/kernel/boot/vmlinuz-* -initrd ../initrd.cpio -append "${options[*]}" \
  -drive "file=$tools/debian.img,format=raw,if=virtio,snapshot=on" -device virtio-rng-pci \
  -nic tap,ifname=tap50,script=no,downscript=no,model=virtio-net-pci
