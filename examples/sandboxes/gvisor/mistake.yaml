# The usual mistake: gVisor guards the host's kernel, and leaves the network as open as it was.
#
#   docker compose -f compose.yaml -f mistake.yaml run --rm agent probe --policy /etc/probe.toml
services:
  agent:
    network_mode: bridge
