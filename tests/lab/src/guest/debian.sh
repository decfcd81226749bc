#!/bin/bash
# debian.sh TOOLS OVERLAY MODULE...: prepares and runs the Debian guest, as 192.0.2.50 on the host's bridge.
# The folder OVERLAY is copied over its disk. The MODULEs, in this order, drive its disk and its network card.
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
install -D -m 644 -t overlay/etc /etc/resolv.conf

cp /bin/busybox .
cp "$@" modules/
cat >init <<END
#!/busybox sh
set -e
for module in ${*##*/}; do /busybox insmod /modules/\$module; done
/busybox ip link set eth0 up
/busybox ip address add 192.0.2.50/26 dev eth0
/busybox ip route add default via 192.0.2.1
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /disk
/busybox cp -R /overlay/. /disk/
# These spare systemd from rebuilding its caches, which is slow on an emulated processor.
/busybox touch /disk/etc/.updated /disk/var/.updated
exec /busybox switch_root /disk /sbin/init
END
chmod +x init
find . | cpio --quiet -o -H newc >../initrd.cpio

ip tuntap add tap50 mode tap
ip link set tap50 master docker0 up
options=(
  console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests mitigations=off
  systemd.show_status=error systemd.mask=systemd-udev-trigger.service systemd.mask=getty.target systemd.getty_auto=0 systemd.default_timeout_start_sec=600
)
# With snapshot=on, writes go to a file in TMPDIR and the cached disk stays as it was built.
TMPDIR=/lab/debian exec qemu-system-x86_64 -m 2048 -nodefaults -display none -no-reboot -serial stdio \
  -kernel "$tools"/kernel/boot/vmlinuz-* -initrd ../initrd.cpio -append "${options[*]}" \
  -drive "file=$tools/debian.img,format=raw,if=virtio,snapshot=on" \
  -nic tap,ifname=tap50,script=no,downscript=no,model=virtio-net-pci
