services:
  box:
    image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
    runtime: runsc
    user: node
    depends_on: [db]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    read_only: true
    cpus: 1
    mem_limit: 768m
    memswap_limit: 768m
    pids_limit: 1024
    tmpfs: ["/tmp:size=64m"]
    volumes:
      - ./src:/src
    environment:
      API_KEY: never-print-me
  db:
    image: registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
