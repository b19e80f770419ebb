package compose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/document/yamledit"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/docker"
)

// serviceEditor is the docker.Editor for a service. It edits only what is written under the service's own name.
type serviceEditor struct {
	composeService
	repair *format.Repair
	// merged is the service as Compose has it.
	merged *document.Node
	// removed has the indices that have gone from each list, which those after them then move up by.
	removed map[*document.Node][]int
}

func siteOf(definition document.Entry) string { return definition.Key.Position.String() }

// fixer takes the files that the project is merged from. A new setting goes into the first of them that it can.
func (s composeService) fixer(merged *document.Node, files []string, links func() links) *format.Fixer {
	fixer := &format.Fixer{}
	for _, definition := range slices.Backward(s.project.definitions(s.name)) {
		fixer.Sites = append(fixer.Sites, siteOf(definition))
		isExtended := !slices.Contains(files, definition.Key.Position.File) && len(s.project.defined[s.name]) > 1
		if definition.Key.Text == s.name && !isExtended {
			fixer.Homes = append(fixer.Homes, siteOf(definition))
		}
	}
	// written has only what someone wrote, and the one more setting that a limit must not be below.
	written := func() *docker.Container {
		own := &docker.Container{Options: slices.DeleteFunc(slices.Clone(s.Options), func(option format.Option) bool {
			return option.Name == "network" && option.Position == s.project.home(s.name)
		})}
		reserved := format.FirstSet(merged.Get("deploy", "resources", "reservations", "memory"),
			merged.Get("mem_reservation"))
		own.Add("memory-reservation", reserved.String(), s.project.home(s.name))
		return own
	}
	fixer.Needs = func(mayReplace bool) format.Needs {
		needs := written().Needs(mayReplace)
		if needs.Service == "" && (merged.Get("expose").IsSet() || links().serves[s.name]) {
			needs.Service = format.Serves
		}
		if links().calls[s.name] || slices.ContainsFunc(networkKeys,
			func(key string) bool { return merged.Get(key).IsSet() }) {
			needs.Controls = append(needs.Controls, control.Network)
		}
		needs.Controls = append(needs.Controls, links().clashes[s.name]...)
		if merged.Get("deploy", "resources", "limits").IsSet() { // Compose refuses any limit that is not among those
			needs.NotInherited = control.OfCgroup
		}
		return needs
	}
	fixer.Edit = func(repair *format.Repair) {
		written().Fix(repair, &serviceEditor{s, repair, merged, map[*document.Node][]int{}})
	}
	return fixer
}

// keysOf goes to deploy's limits where there are any, since Compose refuses a limit that differs from those.
func (e *serviceEditor) keysOf(flag string) []string {
	if inDeploy[flag] != "" && e.merged.Get("deploy", "resources", "limits").IsSet() {
		return []string{"deploy", "resources", "limits", inDeploy[flag]}
	}
	return []string{docker.ComposeKey(flag)}
}

// place returns the definition that decides a setting, or else the home, and what is written there now.
func (e *serviceEditor) place(keys []string) (*yamledit.Section, yamledit.Path, *document.Node) {
	definitions := e.project.defined[e.name]
	i := slices.IndexFunc(definitions, func(each document.Entry) bool { return each.Value.Get(keys...) != nil })
	if i >= 0 && e.merged.Get(keys...) == nil {
		return nil, nil, nil // someone gave it !reset
	} else if i < 0 || !e.repair.Claim(siteOf(definitions[i])) {
		i = slices.IndexFunc(definitions, func(each document.Entry) bool { return siteOf(each) == e.repair.Home })
		e.repair.Claim(e.repair.Home)
	}
	return e.repair.Section(definitions[i].Value.Position), yamledit.Keys(keys...), definitions[i].Value.Get(keys...)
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
	if flag == "memory-swap" && value == e.Last("memory").Value {
		var memory *document.Node
		for _, definition := range e.project.defined[e.name] {
			memory = cmp.Or(memory, definition.Value.Get(e.keysOf("memory")...))
		}
		if format.IsVariable(memory.String()) {
			text = document.Quote(memory.Text) // so that the two stay the same, and the value is not written down
		} else if memory == nil && len(e.project.variables.used) > 0 {
			return // it comes from another service, perhaps out of a variable
		}
	} else if keys[len(keys)-1] == "cpus" && len(keys) > 1 {
		text = document.Quote(value) // older schemas take only a string here
	}
	e.set(keys, text)
	if short := []string{docker.ComposeKey(flag)}; len(keys) > 1 && e.merged.Get(short...).IsSet() {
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
func (e *serviceEditor) find(old format.Option) (file *yamledit.Section, path yamledit.Path, index int) {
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

var networkKeys = strings.Fields("links external_links extra_hosts dns dns_search dns_opt mac_address")

// links says which services of a project call another, which are called, and what other files give them.
type links struct {
	calls, serves map[string]bool
	clashes       map[string][]control.ID
}

// links takes a service to call one that it depends on, or whose name it has where a host's could be.
func (p *composeProject) links() links {
	found := links{map[string]bool{}, map[string]bool{}, p.clashesBeside()}
	var search func(service string, node *document.Node)
	search = func(service string, node *document.Node) {
		for word := range strings.FieldsFuncSeq(node.String(),
			func(c rune) bool { return strings.ContainsRune("=@/:, \n", c) }) {
			if word != service && p.defined[word] != nil {
				found.calls[service], found.serves[word] = true, true
			}
		}
		for _, item := range node.Elements() {
			search(service, item)
		}
		for _, entry := range node.Fields() {
			search(service, entry.Value)
		}
	}
	for _, service := range p.model.Get("services").Fields() {
		for _, key := range strings.Fields("depends_on links network_mode environment command entrypoint") {
			search(service.Key.Text, service.Value.Get(key))
		}
		for _, dependency := range service.Value.Get("depends_on").Fields() {
			search(service.Key.Text, dependency.Key)
		}
	}
	return found
}
