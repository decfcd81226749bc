name: ci
on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: scripts/test --quick
      - run: scripts/build

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: cargo install --locked cargo-deny@0.19.0
      - run: cargo deny --locked --workspace check advisories

  # The lab needs root on Debian 12, which no hosted runner is. Name a throwaway one in LAB_RUNNER.
  # It never runs a pull request, whose code would be root there.
  lab:
    if: github.event_name == 'push' && vars.LAB_RUNNER != ''
    runs-on: ${{ vars.LAB_RUNNER }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - run: .ci/run
