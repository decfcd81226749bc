#!/bin/sh
# deliver.sh NAME MODE [COMMAND...]: saves its input as a program, runs COMMAND on it, and removes it.
# With the MODE "remove", it only removes.
#
# It is sent as one line, through whichever login shell the user has. So every line ends its command,
# comments stand alone, and there is no single quote, backslash or exclamation mark.
name=$1; mode=$2; shift 2;
tidy() { rm -rf "$folder"; };
for place in "${TMPDIR:-/tmp}" /tmp /var/tmp /dev/shm "${XDG_RUNTIME_DIR:-/run}" "${HOME:-/}" /dev "$PWD"; do
  folder=$place/.$name;
  if [ "$mode" = remove ]; then tidy; continue; fi;
  mkdir -m "$mode" "$folder" 2>/dev/null || continue;
  trap tidy EXIT; trap "exit 2" HUP INT PIPE TERM;
  # An empty program shows whether this file system is noexec.
  if true >"$folder/probe" && chmod 755 "$folder/probe" && "$folder/probe" 2>/dev/null; then
    cat >"$folder/probe" && "$@" "$folder/probe"; status=$?;
    echo "(machine $(uname -m))" >&2; exit "$status";
  fi;
  tidy;
done;
[ "$mode" = remove ] || { echo "no folder here is writable and lets programs run" >&2; exit 2; }
