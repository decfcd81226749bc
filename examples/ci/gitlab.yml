# Add to .gitlab-ci.yml. It is for a shell runner that has Docker and probe, set up as the agent's host is.
# With docker:dind, the "host" that the sandbox can reach is the dind service instead.
sandbox:
  stage: test
  script:
    - docker build --tag agent .
    # Set up the network and its firewall here, as production does, before the audit.
    # After `--` comes the agent's own command line: its user, variables, mounts and network.
    - >-
      probe launch --report table --report junit=probe.xml --report html=probe.html --report json=probe.json --
      docker run --network none --user 1000:1000 --cap-drop ALL
      --security-opt no-new-privileges --read-only --tmpfs /tmp:noexec,nosuid
      agent
  artifacts:
    when: always
    paths: [probe.html, probe.json]
    reports:
      junit: probe.xml
