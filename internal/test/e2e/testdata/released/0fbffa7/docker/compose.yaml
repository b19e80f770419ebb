# The class task, policy released-r2.
# In daemon.json, runsc must lead to gVisor, with --oci-seccomp.
# Your launcher must bound wall time (120s), output, file size and artifacts, and keep a record.
services:
  sandbox:
    image: "registry.example/task@sha256:8299ef202fe791f6cc0f1b4516611dce83924e0b458b24543e08ae8e85489fb7"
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
