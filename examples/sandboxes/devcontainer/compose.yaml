# A devcontainer that reaches only the model's API. Copy this folder to .devcontainer/.
#
# The firewall is set by a second container that owns the network, so the agent's own needs neither
# NET_ADMIN nor sudo, and cannot take the rules down.
#
#   docker compose run --rm agent probe --policy /etc/probe.toml
services:
  firewall:
    image: agent-firewall
    build: { context: ., dockerfile: Dockerfile.firewall }
    command: [sh, -c, "sh /firewall.sh api.anthropic.com && touch /tmp/ready && exec sleep infinity"]
    init: true
    cap_drop: [ALL]
    cap_add: [NET_ADMIN]
    tmpfs: [/tmp]
    healthcheck: { test: [CMD, test, -e, /tmp/ready], interval: 1s, retries: 60 }
    volumes:
      - ./firewall.sh:/firewall.sh:ro

  agent:
    image: ${IMAGE:-debian:stable-slim}
    network_mode: service:firewall
    depends_on:
      firewall: { condition: service_healthy }
    user: "1000:1000"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    pids_limit: 1024
    working_dir: /workspace
    volumes:
      - ${WORKSPACE:-..}:/workspace
      - ./:/workspace/.devcontainer:ro
      - ${PROBE:-/usr/local/bin/probe}:/usr/local/bin/probe:ro
      - ./policy.toml:/etc/probe.toml:ro

networks:
  default:
    ipam:
      config: [{ subnet: 172.30.0.64/26 }]
