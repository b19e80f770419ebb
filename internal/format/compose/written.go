package compose

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// mostExtended is the limit on a chain of `extends`, in which each service is given a copy of all before it.
const mostExtended = 20

// index finds where each service is written, and holds the files to the limits before compose-go reads them.
func (p *composeProject) index() error {
	for _, root := range p.written {
		for _, service := range root.Get("services").Fields() {
			format.AppendUnder(&p.defined, service.Key.Text, service)
		}
	}
	for _, root := range p.written {
		for _, service := range root.Get("services").Fields() {
			if p.definitions(service.Key.Text) == nil {
				return service.Key.Errorf("extend a service that has its settings itself",
					"this is past the limit of %d services in a chain of `extends`", mostExtended)
			} else if countSettings(service.Value) > format.MostSettings {
				return format.TooManySettings(service.Key.Position)
			}
		}
	}
	return nil
}

var portRange = regexp.MustCompile(`(\d+)-(\d+)(/\w+)?$`)

// countSettings counts each port of a range, as Compose does.
func countSettings(service *document.Node) (count int) {
	for _, entry := range service.Fields() {
		count += max(len(entry.Value.Items), len(entry.Value.Entries))
	}
	for _, port := range service.Get("ports").Elements() {
		if found := portRange.FindStringSubmatch(port.Text); found != nil {
			first, _ := strconv.ParseUint(found[1], 10, 16) // past the last port, it gives that
			last, _ := strconv.ParseUint(found[2], 10, 16)
			count += int(max(last, first) - first)
		}
	}
	return count
}

// definitions returns each place where a service is written, and then each that it extends. Past the limit it returns
// none.
func (p *composeProject) definitions(name string) (found []document.Entry) {
	names := []string{name}
	for i := 0; i < len(names); i++ {
		if i == mostExtended {
			return nil
		}
		for _, entry := range p.defined[names[i]] {
			found = append(found, entry)
			extends := entry.Value.Get("extends")
			if base := extends.String() + extends.Get("service").String(); base != "" && !slices.Contains(names, base) {
				names = append(names, base)
			}
		}
	}
	return found
}

// home is where a service is first written.
func (p *composeProject) home(name string) verdict.Position {
	at := p.written[len(p.written)-1].Position
	for _, definition := range p.defined[name] {
		at = definition.Key.Position
		if definition.Value.Get("image") != nil {
			break
		}
	}
	return at
}

// locator says where a setting of a service was written. For one of several items, hint is a word that only it has.
type locator func(hint string) verdict.Position

func (p *composeProject) locator(service string, keys ...string) locator {
	var first verdict.Position
	places := map[string]verdict.Position{}
	note := func(at verdict.Position, hints ...string) {
		for _, hint := range hints {
			if _, isKnown := places[hint]; !isKnown && hint != "" {
				places[hint] = at
			}
		}
	}
	for _, definition := range p.definitions(service) {
		entry := definition.Value.Get(keys[:len(keys)-1]...).Entry(keys[len(keys)-1])
		if entry.Key == nil {
			continue
		}
		items := entry.Value.Items
		if entry.Value.Kind == document.Scalar {
			items, places[""] = []*document.Node{entry.Value}, cmp.Or(places[""], first, entry.Value.Position)
		}
		first = cmp.Or(first, entry.Key.Position)
		for _, field := range entry.Value.Entries {
			note(field.Key.Position, field.Key.Text)
		}
		// A mount or a port is known by its target, which comes after a colon and may be another's source.
		for _, item := range items {
			note(item.Position, strings.Split(item.Text, ":")[1:]...)
		}
		for _, item := range items {
			note(item.Position, item.Text)
			note(item.Position, strings.FieldsFunc(item.Text, func(c rune) bool { return c == ':' || c == '=' })...)
			for _, field := range item.Entries {
				note(item.Position, field.Value.Text)
			}
		}
	}
	return func(hint string) verdict.Position { return cmp.Or(places[hint], first, p.home(service)) }
}
