test:
	@docker run --rm \
		--runtime=runsc \
		--user=10001:10001 \
		--cap-drop=ALL \
		--security-opt=no-new-privileges:true \
		--network=none \
		--read-only \
		--cpus=1 \
		--memory=768m \
		--memory-swap=768m \
		--pids-limit=1024 \
		--tmpfs=/tmp:size=64m \
		registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
