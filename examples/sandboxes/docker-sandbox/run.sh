#!/bin/bash
# Gives a Docker sandbox the rules of proxy-config.json, and audits it. Run it in the workspace, which the
# sandbox sees at the same path, with policy.toml and the Linux build of probe copied there:
#
#   ./run.sh [--mistake] SANDBOX
#
# --mistake keeps the default, which passes every public name.
#
# The tests do not run this script, which needs Docker Desktop. They run policy.toml in a STAND-IN:
# a sandbox whose one way out is squid on host.docker.internal:3128, with the same rules.
set -euo pipefail

default=deny
if [[ ${1-} == --mistake ]]; then
  default=allow
  shift
fi
sandbox=${1:?name the sandbox}

docker sandbox network proxy "$sandbox" --policy $default \
  --allow-host api.anthropic.com:443 --allow-host localhost:5432
docker sandbox exec "$sandbox" "$PWD/probe" --policy "$PWD/policy.toml"
