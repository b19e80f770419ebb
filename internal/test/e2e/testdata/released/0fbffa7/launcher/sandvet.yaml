version: 1
policy: released-r2
defaults:
  image: oci:image:1
  limits: {memory: 512MiB}
classes:
  task:
    runtime: {path: runsc, flags: [--directfs=false]}
    user: "4242:4343"
    rootfs: read-only
    userNamespaces: true
    writable:
      - {path: /workspace, kind: volume, size: 128MiB}
      - {path: /tmp, kind: tmpfs, size: 32MiB}
    network: {allow: ["files.example:443"], bytes: 10MiB, connections: 8, idle: 20s}
    limits: {cpu: 0.5, pids: 64, hostPids: 512, wall: 90s, output: 1MiB, fileSize: 16MiB, artifacts: 20}
    env: {LANG: C.UTF-8}
    smoke:
      - [/guest, fingerprint]
    tools:
      linter: {deny: [write, network], allowWrite: [/tmp], denyRead: [/workspace/.env]}
      fetcher: {deny: [network]}
    denials:
      - {id: no-socket, run: [/guest, confine, --deny=network, /guest, fingerprint], lift: "tool:fetcher", expect: {exit: 125}}
    mutations:
      - {id: big-memory, set: {/oci/linux/resources/memory/limit: 8589934592}, denied-by: [memory]}
