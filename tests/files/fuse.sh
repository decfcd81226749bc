#!/bin/sh
# Mounts a FUSE file system at $2 whose server hangs in the way that $1 names, and prints the server's pid.
#   deaf   never reads a request
#   mute   takes every request and answers none, which leaves whoever asked unkillable
#   later  answers with errors until a second process opens a folder, and is mute from then on
set -eu
mode=$1
point=$2
request=/tmp/request.$mode
reply=/tmp/reply.$mode

take() { dd bs=200000 count=1 of="$request" <&3 2>/dev/null; }
word() { od -An -tu4 -j"$1" -N4 "$request" | tr -d ' '; }
answer() { # HEAD BODY: the length and error, then the request's number, then the rest
  { printf '%b' "$1"; dd if="$request" bs=8 skip=1 count=1 2>/dev/null; printf '%b' "$2"; } >"$reply"
  dd if="$reply" bs=4096 >&3 2>/dev/null
}

serve() {
  [ "$mode" != deaf ] || exec sleep 600
  take
  answer '\030\0\0\0\0\0\0\0' '\07\0\0\0\010\0\0\0' # Version 7.8.
  first=
  while take; do
    [ "$mode" = later ] || exec sleep 600
    if [ "$(word 4)" = 27 ]; then # OPENDIR
      [ "${first:=$(word 32)}" = "$(word 32)" ] || exec sleep 600
    fi
    answer '\020\0\0\0\0373\0377\0377\0377' '' # EIO
  done
}

mkdir -p "$point"
exec 3<>/dev/fuse
mount -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other "$mode" "$point"
(
  exec </dev/null >/dev/null 2>&1
  serve
) &
echo $!
