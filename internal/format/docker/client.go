package docker

import (
	"path"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
)

// clientVariables choose for the docker command what a flag otherwise would.
var clientVariables = map[string]string{
	"DOCKER_HOST": DaemonOption, "DOCKER_CONTEXT": DaemonOption, "DOCKER_DEFAULT_PLATFORM": "platform",
}

// clientOptions reads the words before a command's own arguments for what chooses the daemon or the platform. No
// control needs that, but a live run has to be on the same ones.
func clientOptions(words []word) (options []format.Option) {
	docker := slices.IndexFunc(words, isDocker)
	for i, each := range words {
		name, value, hasValue := strings.Cut(each.text, "=")
		if attached, is := strings.CutPrefix(name, "-H"); is && attached != "" {
			name, value, hasValue = "-H", attached, true
		}
		if !hasValue && i+1 < len(words) {
			value = words[i+1].text
		}
		switch afterDocker := docker >= 0 && i > docker; {
		case clientVariables[name] != "" && hasValue:
			options = append(options, format.NewOption(clientVariables[name], value, each.Position))
		case afterDocker && slices.Contains([]string{"-H", "--host", "-c", "--context"}, name):
			options = append(options, format.NewOption(DaemonOption, value, each.Position))
		case !afterDocker && path.Base(name) == "ssh", afterDocker && name == "context" && value == "use":
			options = append(options, format.NewOption(DaemonOption, "", each.Position))
		}
	}
	return options
}

func isDocker(w word) bool { return strings.TrimSuffix(path.Base(w.text), ".exe") == "docker" }
