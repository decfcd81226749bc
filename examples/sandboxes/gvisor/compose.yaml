# A hardened container on gVisor's kernel. `runsc install` adds the runtime to Docker.
#
#   docker compose run --rm agent probe --policy /etc/probe.toml
services:
  agent:
    extends: { file: ../hardened-docker/compose.yaml, service: agent }
    runtime: runsc
    volumes:
      - ./policy.toml:/etc/probe.toml:ro
