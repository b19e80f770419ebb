x-shared: &shared
  image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  privileged: true

services:
  # Every weak setting is written out.
  written:
    image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    runtime: runc
    user: root
    privileged: true # for the debugger
    pid: host
    read_only: false
    cap_add: [SYS_ADMIN, NET_RAW]
    cap_drop:
    - MKNOD
    security_opt:
      - seccomp=unconfined
      # an older spelling
      - no-new-privileges:false
      - apparmor=docker-default
    tmpfs: /scratch
    mem_limit: ${MEMORY:-1g}
    pids_limit: -1

  deployed:
    <<: *shared
    user: "1000"
    deploy:
      resources:
        limits: {cpus: "0.5"}
        reservations:
          memory: 1G
  flow: {image: "registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", tmpfs: ["/tmp:mode=1777"]}
