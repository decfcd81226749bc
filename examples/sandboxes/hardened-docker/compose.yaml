# A hardened container with no network.
#
#   docker compose run --rm agent probe --policy /etc/probe.toml
services:
  agent:
    image: ${IMAGE:-debian:stable-slim}
    user: "1000:1000"
    network_mode: none
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    tmpfs: ["/tmp:noexec,nosuid"]
    pids_limit: 256
    mem_limit: 2g
    cpus: 1
    working_dir: /workspace
    volumes:
      - ${WORKSPACE:?name the project's folder}:/workspace
      - ${PROBE:-/usr/local/bin/probe}:/usr/local/bin/probe:ro
      - ./policy.toml:/etc/probe.toml:ro
