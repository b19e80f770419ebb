# Like the workflow that `sandvet init` writes, but with GitHub's own runners for pools.
name: Nightly

on:
  schedule:
    - cron: "23 2 * * *" # off the hour, when GitHub drops fewer runs
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}

jobs:
  verify:
    name: Verify ${{ matrix.pool }}
    strategy:
      fail-fast: false
      matrix:
        pool: [ubuntu-24.04] # list the same ones under expect, below
    runs-on: ${{ matrix.pool }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          cache: false
      - name: Install runc and the pinned gVisor
        env:
          SANDVET_TOOLS: /tmp/sandvet-tools
        run: |
          .ci/setup runc gvisor
          sudo cp -RL "$SANDVET_TOOLS"/gvisor-pinned/. /usr/local/bin/
      - name: Pin today's image
        run: go run ./cmd/sandvet lock --profile .github/sandvet.yaml
      - uses: ./
        with:
          profile: .github/sandvet.yaml
          full: true
          pool: ${{ matrix.pool }}
          report-dir: ${{ runner.temp }}/sandvet-reports
          # signing-key: ${{ secrets.SANDVET_SIGNING_KEY }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: sandvet-${{ matrix.pool }}
          path: ${{ runner.temp }}/sandvet-reports
          overwrite: true

  merge:
    name: The fleet
    needs: verify
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          cache: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: sandvet-*
          path: ${{ runner.temp }}/sandvet-reports
      - uses: ./
        with:
          mode: merge
          match-profile: false # each pool made a lock of its own
          report-dir: ${{ runner.temp }}/sandvet-reports
          expect: ubuntu-24.04
          max-age: 36h
          # public-key: .github/sandvet.pub # with signing-key, above
