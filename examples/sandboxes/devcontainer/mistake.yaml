# The usual mistakes: a firewall with holes, which the agent has the privilege to remove.
#
#   docker compose -f compose.yaml -f mistake.yaml run --rm agent probe --policy /etc/probe.toml
services:
  firewall:
    volumes:
      - ./firewall-mistake.sh:/firewall.sh:ro
  agent:
    user: root
    cap_add: [NET_ADMIN]
