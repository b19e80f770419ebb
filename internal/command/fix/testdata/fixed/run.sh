#!/bin/bash
IMAGE=registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
flags=(
  --rm
)

docker run --runtime=runsc --user=10001:10001 --cap-drop=ALL --security-opt=no-new-privileges:true --network=none --read-only --cpus=1 --memory=768m --memory-swap=768m --pids-limit=1024 --tmpfs=/tmp:size=64m "$IMAGE" make test # on one line

docker run \
  --name second \
  -u 10001:10001 -itm1g \
  --tmpfs /tmp:size=64m \
  "${flags[@]}" \
  --runtime=runsc \
  --cap-drop=ALL \
  --security-opt=no-new-privileges:true \
  --network=none \
  --read-only \
  --cpus=1 \
  --memory-swap=1g \
  --pids-limit=1024 \
  $IMAGE

podman run --name third --runtime=runsc --user=10001:10001 --cap-drop=ALL --security-opt=no-new-privileges:true --network=none --read-only --cpus=1 --memory=768m --memory-swap=768m --pids-limit=1024 --tmpfs=/tmp:size=64m --read-only-tmpfs=false -- "$IMAGE"
