package formats

import (
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/format/docker"
)

func TestWhatChoosesTheDaemonIsKept(t *testing.T) {
	for start, want := range map[string]string{
		"sudo -H docker run -c 2 -h box":                "",
		"docker -H unix:///a run":                       "daemon=unix:///a",
		"docker -Hunix:///a run":                        "daemon=unix:///a",
		"docker --host=unix:///a --context far run":     "daemon=unix:///a daemon=far",
		"DOCKER_HOST=$ELSEWHERE docker run":             "daemon=$ELSEWHERE",
		"sudo env DOCKER_CONTEXT=far docker run":        "daemon=far",
		"export DOCKER_HOST=unix:///a\ndocker run":      "daemon=unix:///a",
		"docker context use far\ndocker run":            "daemon=",
		"ssh far docker run":                            "daemon=",
		"ssh far true\ndocker run":                      "",
		"DOCKER_DEFAULT_PLATFORM=linux/386; docker run": "platform=linux/386",
	} {
		var got []string
		for _, option := range docker.Of(readStream(edit(goodRun, "docker run", start)).Workloads[0]).
			All(docker.DaemonOption, "platform") {
			got = append(got, option.Name+"="+option.Value)
		}
		assert.Check(t, is.Equal(strings.Join(got, " "), want), start)
	}
}
