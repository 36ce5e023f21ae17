name: ci

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    # The tests take their servers from Debian 12, and buildah has to mount.
    container:
      image: golang:1.26-bookworm
      options: --privileged
    env:
      GOTOOLCHAIN: auto
      GOFLAGS: -buildvcs=false # the checkout belongs to another user
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: .ci/run
        env:
          # OpenSearch runs as another user, who cannot enter the job's home.
          SLUICE_SERVERS: /opt/sluice-servers

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: docker build -t sluice .
      - run: docker run --rm sluice --version
