#!/bin/bash
IMAGE=registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
flags=(
  --rm
  --cap-add SYS_ADMIN
)

docker run "$IMAGE" make test # on one line

docker run \
  --name second \
  --privileged \
  -u 0 -itm1g \
  --tmpfs /tmp \
  "${flags[@]}" \
  $IMAGE

podman run --security-opt seccomp=unconfined --pid=host --name third -- "$IMAGE"
