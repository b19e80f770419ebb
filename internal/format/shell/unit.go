package shell

import (
	"regexp"
	"strings"
)

// Setting is one KEY=VALUE of a systemd unit.
type Setting struct {
	Section, Key string
	Value        Source
}

var (
	// A comment is one only at the start of a line, and may stand among the lines of a value.
	unitComment  = regexp.MustCompile(`(?m)^[ \t]*[#;].*\n?`)
	unitLine     = regexp.MustCompile(`(?m)^[ \t]*(?:\[(.*)\]|(\w+)[ \t]*=[ \t]*((?:\\\n|[^\n])*?)[ \t]*$)`)
	continuation = regexp.MustCompile(`\\\n`)
)

// UnitSettings reads a unit. No library for them keeps positions.
func UnitSettings(file Source) (settings []Setting) {
	file = file.Replace(unitComment, func(string) string { return "" })
	section := ""
	for _, found := range unitLine.FindAllStringSubmatchIndex(file.Text, -1) {
		if found[2] >= 0 {
			section = strings.TrimSpace(file.Text[found[2]:found[3]])
			continue
		}
		value := file.Slice(found[6], found[7]).Replace(continuation, func(string) string { return " " })
		settings = append(settings, Setting{section, file.Text[found[4]:found[5]], value})
	}
	return settings
}
