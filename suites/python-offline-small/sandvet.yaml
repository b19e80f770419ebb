# An example: short Python jobs with no network. Everything down to `limits` but the image is a default, written out.
# The registry does not exist. To use this, copy it, name your own image, and run `sandvet lock`.
version: 1
policy: 2026-12-r1
classes:
  python-offline-small:
    image: registry.example/agent-runner:1.4
    runtime:
      path: runsc
    user: 10001
    rootfs: read-only
    writable:
      - {path: /workspace, kind: volume, size: 256MiB}
      - {path: /tmp, kind: tmpfs, size: 64MiB}
    network: none
    limits: {cpu: 1, memory: 768MiB, pids: 128, hostPids: 1024, wall: 120s, output: 1MiB, fileSize: 32MiB, artifacts: 100}
    env: {LANG: C.UTF-8}
    smoke:
      - [python3, -c, "print(6*7)"]
      - - python3
        - -c
        - |
          from concurrent.futures import ThreadPoolExecutor
          assert sum(ThreadPoolExecutor(4).map(abs, range(-4, 0))) == 10
    tools:
      linter: {deny: [write, network]}
    mutations:
      - {id: big-memory, set: {/oci/linux/resources/memory/limit: 8589934592}, denied-by: [memory]}
