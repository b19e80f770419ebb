package compose

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
)

// clashes has the controls for which Compose may refuse what `fix` adds, once that is merged with one of these keys.
var clashes = map[string][]control.ID{
	"networks": {control.Network}, "network_mode": {control.Network}, "ports": {control.Network},
	"cap_drop": {control.Capabilities}, "security_opt": {control.NoNewPrivileges}, "tmpfs": {control.Mounts},
	"deploy": control.OfCgroup,
}

// clashesBeside looks at the folder's other Compose files, since any of them may be stacked on the project or extend
// it, whether or not it was named. It returns the controls that clash, by the service.
func (p *composeProject) clashesBeside() map[string][]control.ID {
	found := map[string][]control.ID{}
	entries, _ := os.ReadDir(p.dir) // a folder that cannot be listed shows nothing
	for _, entry := range entries {
		path := filepath.Join(p.dir, entry.Name())
		isOurs := func(root *document.Node) bool { return filepath.Clean(root.Position.File) == path }
		if !strings.Contains(entry.Name(), "compose") || !isRegular(path) || slices.ContainsFunc(p.written, isOurs) {
			continue
		}
		root, _ := document.ReadFile(path, "") // what does not parse cannot be merged
		for _, service := range root.Get("services").Fields() {
			name := service.Value.Get("extends", "service").String()
			if !namesImage(service.Value) {
				name = service.Key.Text
			}
			for _, setting := range service.Value.Fields() {
				found[name] = append(found[name], clashes[setting.Key.Text]...)
			}
		}
	}
	return found
}
