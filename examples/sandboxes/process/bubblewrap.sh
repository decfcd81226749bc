#!/bin/bash
# Runs a command with the host's root read-only, the working directory writable, the keys and the
# session's sockets hidden, and no network.
#
#   bubblewrap.sh [--mistake] COMMAND...
#
# --mistake hides no keys, and binds ~/.local writable, as one might for `pip install --user`.
set -euo pipefail

mounts=(--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --tmpfs /run --bind "$PWD" "$PWD")
if [[ ${1-} == --mistake ]]; then
  mounts+=(--bind ~/.local ~/.local)
  shift
else
  for folder in ~/.ssh ~/.aws; do
    [[ ! -d $folder ]] || mounts+=(--tmpfs "$folder")
  done
fi

exec bwrap --unshare-all --new-session --die-with-parent "${mounts[@]}" -- "$@"
