# Static checks only: no sandbox is started, so a hosted runner will do, and code from a fork never gets root.
name: Static checks

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: Controls and mutations
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      actions: read # to upload SARIF from a private repository
      contents: read
      security-events: write # to upload SARIF
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version: "1.26"
          cache: false
      - id: sandvet
        uses: ./
        with:
          mode: check
          profile: suites/python-offline-small/sandvet.yaml
      - if: ${{ !cancelled() && steps.sandvet.outputs.sarif != '' }}
        uses: github/codeql-action/upload-sarif@8aad20d150bbac5944a9f9d289da16a4b0d87c1e # v4.36.2
        with:
          sarif_file: ${{ steps.sandvet.outputs.sarif }}
          category: sandvet
