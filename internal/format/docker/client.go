package docker

import (
	"path"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
)

// clientVariables choose for the docker command what a flag otherwise would.
var clientVariables = map[string]string{
	"DOCKER_HOST": DaemonOption, "DOCKER_CONTEXT": DaemonOption, "DOCKER_DEFAULT_PLATFORM": "platform",
}

// ClientOptions reads the words before a command's own arguments for what chooses the daemon or the platform. No
// control needs that, but a live run has to be on the same ones.
func ClientOptions(words []shell.Word) (options []format.Option) {
	docker := slices.IndexFunc(words, isEngine)
	for i, each := range words {
		name, value, hasValue := strings.Cut(each.Text, "=")
		if attached, is := strings.CutPrefix(name, "-H"); is && attached != "" {
			name, value, hasValue = "-H", attached, true
		}
		if !hasValue && i+1 < len(words) {
			value = words[i+1].Text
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
