x-shared: &shared
  image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  privileged: true

services:
  # Every weak setting is written out.
  written:
    image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    runtime: runsc
    user: "10001:10001"
    # for the debugger
    read_only: true
    network_mode: none
    cpus: 1
    memswap_limit: "${MEMORY:-1g}"
    cap_drop:
    - MKNOD
    - ALL
    security_opt:
      # an older spelling
      - apparmor=docker-default
      - "no-new-privileges:true"
    tmpfs: ["/scratch:size=64m", "/tmp:size=64m"]
    mem_limit: ${MEMORY:-1g}
    pids_limit: 1024

  deployed:
    <<: *shared
    user: "1000:1000"
    runtime: runsc
    privileged: false
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    network_mode: none
    read_only: true
    memswap_limit: 1024m
    tmpfs: ["/tmp:size=64m"]
    deploy:
      resources:
        limits: {cpus: "0.5", memory: 1024m, pids: 1024}
        reservations:
          memory: 1G
  flow: {image: "registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", tmpfs: ["/tmp:mode=1777,size=64m"], runtime: runsc, user: "10001:10001", cap_drop: [ALL], security_opt: ["no-new-privileges:true"], network_mode: none, read_only: true, cpus: 1, mem_limit: 768m, memswap_limit: 768m, pids_limit: 1024}
