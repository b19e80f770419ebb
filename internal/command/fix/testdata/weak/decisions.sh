docker run --runtime=runsc -p 80:80 -v "$PWD:/src" -e API_KEY=never-print-me --user "$(id -u)" registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
docker run --runtime=runsc $FLAGS --name hidden registry.example/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
