version: 1
policy: released-r2
classes:
  task:
    image: docker-archive:image.tar
    targets:
      - file: compose.yaml
        workload: sandbox
        waivers:
          - {control: supervision, reason: our runner has a deadline}
          - {control: evidence, reason: and keeps a record, expires: 2999-12-31}
  other:
    image: docker-archive:image.tar
    mandatory: [checkpoint-restore]
    limits: {memory: 1GiB}
