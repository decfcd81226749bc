# The usual mistakes: root, the default bridge, and the agent's login shared in from the host.
#
#   docker compose -f compose.yaml -f mistake.yaml run --rm agent probe --policy /etc/probe.toml
services:
  agent:
    user: root
    network_mode: bridge
    volumes:
      - ${HOME}/.claude:/home/agent/.claude
