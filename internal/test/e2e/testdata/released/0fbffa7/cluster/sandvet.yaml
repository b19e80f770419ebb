version: 1
policy: test-r1
classes:
  task:
    image: 10.83.0.1:5000/task:1
    runtime: {path: "/srv/tools/gvisor-pinned/runsc"}
    kubernetes: {runtimeClass: gvisor, namespace: space-1}
    limits: {cpu: 0.4}
    env: {MODE: never-print-the-value}
    targets: [{file: pod.yaml, waivers: [{control: supervision, reason: the queue does it}, {control: evidence, reason: the queue does it}]}]
