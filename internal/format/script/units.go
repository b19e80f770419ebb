package script

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/shell"
)

var (
	unitPrefix = regexp.MustCompile(`^[-@:+!]+`)
	// systemd fills these in as one word.
	unitSpecifier = regexp.MustCompile(`%[a-zA-Z]|\$\{\w+\}`)
)

// ReadUnit takes the commands of a systemd unit, whose quoting is near enough a shell's. isWhole is false for a
// drop-in.
func (r *Reader) ReadUnit(file shell.Source, isWhole bool) {
	for _, setting := range shell.UnitSettings(file) {
		switch {
		case setting.Section == "Kube" && setting.Key == "Yaml":
			r.add(format.Unread("podman kube play", format.Script, setting.Value.Position(0), podmanIgnores, fixPodman))
		case setting.Section == "Container" && !isWhole:
			r.add(format.Unread("drop-in", format.Quadlet, file.Position(0),
				"it changes Quadlet units, which are checked without it", "move its settings into each unit"))
		case setting.Section == "Service" && strings.HasPrefix(setting.Key, "Exec"):
			command := setting.Value.Replace(unitPrefix, func(string) string { return "" })
			r.Read(command.Replace(unitSpecifier, func(found string) string {
				return `"${` + strings.Trim(found, "%${}") + `}"`
			}))
		}
	}
}
