#!/bin/bash
# A STAND-IN for Claude Code's sandbox under settings.json, for machines that cannot run Claude Code.
# It is built alike: bubblewrap, the host's root read-only, the working directory writable, and no
# network but a proxy on localhost:3128. It has no SOCKS proxy and no seccomp filter.
#
#   ./stand-in.sh [--mistake] probe --policy policy.toml
#
# --mistake is an allow-list that passes every name, and no denyRead, so that ~/.ssh can be read.
set -euo pipefail

pattern='^api\.anthropic\.com$'
hidden=()
if [[ ${1-} == --mistake ]]; then
  pattern=.
  shift
else
  for folder in ~/.ssh ~/.aws; do
    [[ ! -d $folder ]] || hidden+=(--tmpfs "$folder")
  done
fi

state=$(mktemp -d)
trap 'jobs -p | xargs -r kill; rm -r "$state"' EXIT
echo "$pattern" >"$state/allowed"
printf '%s\n' 'Listen 127.0.0.1' 'Port 13128' "Filter \"$state/allowed\"" 'FilterType ere' \
  'FilterDefaultDeny Yes' >"$state/tinyproxy.conf"
tinyproxy -d -c "$state/tinyproxy.conf" &>/dev/null &
socat "UNIX-LISTEN:$state/proxy.sock,fork" TCP:127.0.0.1:13128,retry=50,interval=0.1 &>/dev/null &
until [[ -S $state/proxy.sock ]]; do sleep 0.1; done

# shellcheck disable=SC2016 # The inner shell expands its own arguments.
inside='socat TCP-LISTEN:3128,bind=127.0.0.1,fork,backlog=64 UNIX:/tmp/proxy.sock &>/dev/null &
  until ss -Hltn sport = 3128 | grep -q .; do sleep 0.1; done
  exec "$@"'
bwrap --unshare-all --new-session --die-with-parent --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp \
  --bind "$state/proxy.sock" /tmp/proxy.sock --bind "$PWD" "$PWD" "${hidden[@]}" \
  --setenv SANDBOX_RUNTIME 1 --setenv http_proxy http://localhost:3128 --setenv https_proxy http://localhost:3128 \
  bash -c "$inside" stand-in "$@"
