services:
  sandbox:
    image: registry.example/task@sha256:0ddddce1086b6d441ada24ef5c6ff24cf8c0a7c7c7f79297aece91a5daa82b6c
    runtime: runsc
    network_mode: none
