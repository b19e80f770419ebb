module github.com/sandvet/sandvet

go 1.26.0

require (
	github.com/agnivade/levenshtein v1.2.2
	github.com/docker/go-units v0.5.0
	github.com/evanphx/json-patch/v5 v5.9.11
	github.com/goccy/go-yaml v1.19.2
	github.com/opencontainers/runtime-spec v1.3.0
	golang.org/x/text v0.44.0
)
