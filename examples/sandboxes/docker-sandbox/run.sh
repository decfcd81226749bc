#!/bin/bash
# Gives a sandbox of Docker Sandboxes the rules of policy.toml, and audits it. Run it in the workspace, which
# the sandbox sees at the same path, with policy.toml and the Linux build of probe copied there:
#
#   sbx policy init deny-all          # once, before the first sandbox is started
#   ./run.sh [--mistake] SANDBOX
#
# --mistake allows every name, as the allow-all preset does. Remove that rule with `sbx policy rm network`.
#
# The tests do not run this script, which needs sbx and its microVM. They run policy.toml in a STAND-IN:
# a sandbox whose one way out is squid on gateway.docker.internal:3128, with the same rules.
set -euo pipefail

allowed=api.anthropic.com:443,localhost:5432
if [[ ${1-} == --mistake ]]; then
  allowed='**'
  shift
fi
sandbox=${1:?name the sandbox}

sbx policy allow network --sandbox "$sandbox" "$allowed"
sbx exec --workdir "$PWD" "$sandbox" "$PWD/probe" --policy "$PWD/policy.toml"
