# The class task, policy released-r1.
# In daemon.json, runsc must lead to gVisor, with --oci-seccomp.
# Your launcher must bound wall time (120s), output, file size and artifacts, and keep a record.
services:
  sandbox:
    image: "registry.example/task@sha256:0ddddce1086b6d441ada24ef5c6ff24cf8c0a7c7c7f79297aece91a5daa82b6c"
    runtime: runsc
    user: "4242:4343"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    network_mode: none
    ipc: none
    read_only: true
    tmpfs:
      - "/workspace:exec,mode=1777,size=256m"
      - "/tmp:exec,mode=1777,size=64m"
    working_dir: "/workspace"
    cpus: 1
    mem_limit: 768m
    memswap_limit: 768m
    pids_limit: 1024
    ulimits:
      nproc: 128
      fsize: 33554432
