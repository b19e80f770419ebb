# The smallest service.
services:
  box:
    image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa # reviewed
    runtime: runsc
    user: "10001:10001"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    network_mode: none
    read_only: true
    cpus: 1
    mem_limit: 768m
    memswap_limit: 768m
    pids_limit: 1024
    tmpfs: ["/tmp:size=64m"]
