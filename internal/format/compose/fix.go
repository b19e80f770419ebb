package compose

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
)

// serviceEditor is the docker.Editor for a service. It edits only what is written under the service's own name.
type serviceEditor struct {
	composeService
	edits *format.Edits
	// merged is the service as Compose has it.
	merged *document.Node
	// removed has the indices that have gone from each list, which those after them then move up by.
	removed map[*document.Node][]int
}

func (s composeService) fix(repair *format.Repair) {
	merged := s.project.model.Get("services", s.name)
	// Of a service's flags, only the fixer needs this one.
	withReservation := &docker.Container{Options: slices.Clone(s.Options)}
	reserved := format.FirstSet(merged.Get("deploy", "resources", "reservations", "memory"),
		merged.Get("mem_reservation"))
	withReservation.Add("memory-reservation", reserved.String(), s.project.home(s.name))
	withReservation.Fix(repair, &serviceEditor{s, repair.Edits, merged, map[*document.Node][]int{}})
}

var keyOfFlag = func() map[string]string {
	keys := map[string]string{"runtime": "runtime"}
	for key, flag := range composeFlags {
		if key != "net" {
			keys[flag] = key
		}
	}
	return keys
}()

// keysOf goes to deploy's limits where there are any, since Compose refuses a limit that differs from those.
func (e *serviceEditor) keysOf(flag string) []string {
	inDeploy := map[string]string{"cpus": "cpus", "memory": "memory", "pids-limit": "pids"}[flag]
	if inDeploy != "" && e.merged.Get("deploy", "resources", "limits").IsSet() {
		return []string{"deploy", "resources", "limits", inDeploy}
	}
	return []string{keyOfFlag[flag]}
}

// place returns the definition that decides a setting, or else the main one, and what is written there now.
func (e *serviceEditor) place(keys []string) (*format.EditedDocument, yamledit.Path, *document.Node) {
	at, written := e.project.home(e.name), (*document.Node)(nil)
	for _, definition := range e.project.definitions(e.name) {
		if definition.Key.Text == e.name && definition.Value.Get(keys...) != nil {
			at, written = definition.Key.Position, definition.Value.Get(keys...)
			break
		}
	}
	path := yamledit.Path{"services", e.name}
	for _, key := range keys {
		path = path.To(key)
	}
	return e.edits.Document(at), path, written
}

var plainValue = regexp.MustCompile(`^([a-zA-Z][\w./@:-]*\w|[\d.]+[a-zA-Z]*)$`)

func scalar(value string) string {
	if plainValue.MatchString(value) {
		return value
	}
	return document.Quote(strings.ReplaceAll(value, "$", "$$"))
}

func (e *serviceEditor) Set(flag, value string) {
	keys := e.keysOf(flag)
	text := scalar(value)
	if _, _, memory := e.place(e.keysOf("memory")); flag == "memory-swap" && value == e.Last("memory").Value {
		if format.IsVariable(memory.String()) {
			text = document.Quote(memory.Text) // so that the two stay the same, and the value is not written down
		} else if memory == nil && len(e.project.variables.used) > 0 {
			return // it comes from another service, perhaps out of a variable
		}
	} else if keys[len(keys)-1] == "cpus" && len(keys) > 1 {
		text = document.Quote(value) // older schemas take only a string here
	}
	e.set(keys, text)
	if short := []string{keyOfFlag[flag]}; len(keys) > 1 && e.merged.Get(short...).IsSet() {
		e.set(short, scalar(value))
	}
}

func (e *serviceEditor) set(keys []string, text string) {
	if file, path, written := e.place(keys); file != nil && !format.IsVariable(written.String()) {
		file.Set(path, text)
	}
}

func (e *serviceEditor) Append(flag, value string) {
	file, path, written := e.place(e.keysOf(flag))
	switch {
	case file == nil:
	case written.String() != "": // one tmpfs may be given as a string
		file.Set(path, "["+document.Quote(written.Text)+", "+scalar(value)+"]")
	case flag == "security-opt":
		file.Append(path, document.Quote(value))
	default:
		file.Append(path, scalar(value))
	}
}

// find returns the path of a value as it is now, or of one in a list.
func (e *serviceEditor) find(old format.Option) (file *format.EditedDocument, path yamledit.Path, index int) {
	file, path, written := e.place(e.keysOf(old.Name))
	if written.String() == old.Value {
		return file, path, -1
	}
	index = slices.IndexFunc(written.Elements(), func(item *document.Node) bool { return item.Text == old.Value })
	if index < 0 || slices.Contains(e.removed[written], index) {
		return nil, nil, -1
	}
	gone := slices.DeleteFunc(slices.Clone(e.removed[written]), func(other int) bool { return other > index })
	return file, path.To(index - len(gone)), index
}

func (e *serviceEditor) Replace(old format.Option, value string) {
	if file, path, _ := e.find(old); file != nil {
		file.Set(path, scalar(value))
	}
}

func (e *serviceEditor) Remove(old format.Option) {
	_, _, written := e.place(e.keysOf(old.Name))
	switch file, path, index := e.find(old); {
	case file != nil && file.Remove(path):
		e.removed[written] = append(e.removed[written], index)
	case old.Name == "privileged": // it comes from an anchor or another service
		e.Set(old.Name, "false")
	}
}

var networkKeys = strings.Fields(
	`networks network_mode net ports expose links external_links depends_on extra_hosts dns dns_search dns_opt
	mac_address`)

func (e *serviceEditor) UsesNetwork() bool {
	return slices.ContainsFunc(networkKeys, func(key string) bool { return e.merged.Get(key).IsSet() }) ||
		slices.ContainsFunc(e.project.model.Get("services").Fields(), func(other document.Entry) bool {
			return other.Key.Text != e.name && (refersTo(other.Value, e.name) || refersTo(e.merged, other.Key.Text))
		})
}

// refersTo reports whether a service depends on another, or has its name where a host's could be.
func refersTo(service *document.Node, name string) bool {
	asHost := regexp.MustCompile(`(^|[=@/:\s])` + regexp.QuoteMeta(name) + `($|[:/\s])`)
	var mentions func(node *document.Node) bool
	mentions = func(node *document.Node) bool {
		return asHost.MatchString(node.String()) || slices.ContainsFunc(node.Elements(), mentions) ||
			slices.ContainsFunc(node.Fields(), func(entry document.Entry) bool { return mentions(entry.Value) })
	}
	return service.Get("depends_on", name) != nil ||
		slices.ContainsFunc(strings.Fields("depends_on links network_mode environment command entrypoint"),
			func(key string) bool { return mentions(service.Get(key)) })
}
