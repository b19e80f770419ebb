package shell

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
)

// Recipes returns each line of a Makefile's recipes as the script that make gives to a shell. The rest is the file with
// all that went into those blanked out, and may still start something, as $(shell ...) and `define` can.
func Recipes(file Source) (recipes []Source, rest Source) {
	m := makefile{file: file, writes: map[string]int{}, values: map[string]Span{}, rest: []byte(file.Text)}
	var lines []Span
	for _, line := range logicalLine.FindAllStringIndex(file.Text, -1) {
		if start, isRecipe := m.read(line[0], line[1]); isRecipe {
			lines = append(lines, Span{start, line[1]})
		}
	}
	for _, line := range lines {
		b := builder{from: file}
		m.expand(&b, line.Start+len(recipePrefix.FindString(file.Text[line.Start:line.End])), line.End, 0)
		recipes = append(recipes, b.source().Replace(leadingPrefix, func(string) string { return "" }))
	}
	m.restoreUsedElsewhere()
	return recipes, Source{Text: string(m.rest), file: file.file}
}

var (
	logicalLine   = regexp.MustCompile(`(?:\\\n|[^\n])+`)
	recipePrefix  = regexp.MustCompile(`^[\s@+-]*`)
	leadingPrefix = regexp.MustCompile(`^[\s@+-]+`)
	makeVariable  = regexp.MustCompile(
		`^\s*([^=#]*:\s*)?(?:(?:export|override|private)\s+)*([\w.-]+)\s*(:{0,3}=|[?+!]=)[ \t]*((?:\\\n|[^#])*)`)
	makeDirective = regexp.MustCompile(
		`^\s*(?:(?:export|override)\s+)*(ifn?eq|ifn?def|endif|define|undefine|endef|[-s]?include)\b\s*([\w.-]*)`)
	inlineRecipe = regexp.MustCompile(`^[^=#;]+:[^=#;]*;`)
	override     = regexp.MustCompile(`[\s"']([\w.-]+)\+?=`)
	reference    = regexp.MustCompile(`\$[({](?:call |value )?([\w.-]+)`)
	makeName     = regexp.MustCompile(`^[\w.-]+$`)
)

// makefile takes a variable for known as a script's is. One that is set with ?= is the environment's to change.
type makefile struct {
	file   Source
	writes map[string]int
	values map[string]Span
	// lastInclude is the offset of the last thing that could set any variable.
	lastInclude, conditions, defines int
	rest                             []byte
	filledIn                         int
}

// read takes one line, and returns where the recipe in it starts.
func (m *makefile) read(start, end int) (recipe int, isRecipe bool) {
	line := m.file.Text[start:end]
	isIndented := strings.HasPrefix(line, "\t")
	if strings.Contains(line, "$(eval") {
		m.lastInclude = len(m.file.Text)
	}
	if _, arguments, startsMake := strings.Cut(strings.ToLower(line), "make"); startsMake && isIndented {
		for _, found := range override.FindAllStringSubmatch(line[max(len(line)-len(arguments), 0):], -1) {
			m.writes[found[1]]++
		}
	}
	if directive := makeDirective.FindStringSubmatch(line); directive != nil && !isIndented {
		m.readDirective(directive[1], directive[2], start)
		return 0, false
	}
	// Inside a condition, an assignment may be indented like a recipe.
	if found := makeVariable.FindStringSubmatchIndex(line); found != nil && (!isIndented || m.conditions > 0) {
		name, operator := line[found[4]:found[5]], line[found[6]:found[7]]
		m.writes[name]++
		if forEveryTarget := found[2] < 0; forEveryTarget && m.conditions+m.defines == 0 &&
			!strings.ContainsAny(operator, "?+!") && found[9] > found[8] { // an empty one is there to be overridden
			m.values[name] = Span{start + found[8], start + found[9]}
		}
		return start, isIndented && m.defines == 0
	}
	if rule := inlineRecipe.FindString(line); rule != "" && !isIndented {
		return start + len(rule), m.defines == 0
	}
	return start, isIndented && m.defines == 0
}

func (m *makefile) readDirective(directive, name string, start int) {
	switch directive {
	case "endif":
		m.conditions = max(m.conditions-1, 0)
	case "endef":
		m.defines = max(m.defines-1, 0)
	case "define":
		m.defines++
		m.writes[name]++
	case "undefine":
		m.writes[name]++
	case "include", "-include", "sinclude":
		m.lastInclude = max(m.lastInclude, start)
	default:
		m.conditions++
	}
}

var notInAName = regexp.MustCompile(`\W`)

func (m *makefile) expand(b *builder, start, end, depth int) {
	const deepest = 8
	text := m.file.Text
	for start < end {
		plain, _, found := strings.Cut(text[start:end], "$")
		m.take(b, start, start+len(plain))
		dollar := start + len(plain)
		if !found || dollar+1 == end {
			return
		}
		start = endOfReference(text[:end], dollar)
		name := strings.Trim(text[dollar+1:start], "(){}")
		switch value, isSet := m.values[name]; {
		case name == "$":
			b.put("$", dollar)
		case isSet && m.writes[name] == 1 && value.Start > m.lastInclude && depth < deepest &&
			m.filledIn < document.MaxBytes && !control.LooksLikeCredential(name) && !startsUnknown(text[value.Start:]):
			m.blank(dollar, start)
			m.expand(b, value.Start, value.End, depth+1)
		case makeName.MatchString(name):
			b.put("${"+notInAName.ReplaceAllString(name, "_")+"}", dollar)
		default:
			b.put("${MAKE_EXPANSION}", dollar)
		}
	}
}

// startsUnknown matches a call of a function, where the variable's own name says more than its value.
var startsUnknown = regexp.MustCompile(`^\$[({][\w-]+\s`).MatchString

func (m *makefile) take(b *builder, start, end int) {
	b.copy(start, end)
	m.filledIn += end - start + 1
	m.blank(start, end)
}

// restoreUsedElsewhere puts a value back in the rest if that still uses it, as a function's argument may.
func (m *makefile) restoreUsedElsewhere() {
	pending := []string{string(m.rest)}
	for len(pending) > 0 {
		for _, found := range reference.FindAllStringSubmatch(pending[0], -1) {
			if value, isSet := m.values[found[1]]; isSet {
				delete(m.values, found[1])
				copy(m.rest[value.Start:], m.file.Text[value.Start:value.End])
				pending = append(pending, m.file.Text[value.Start:value.End])
			}
		}
		pending = pending[1:]
	}
}

func (m *makefile) blank(start, end int) {
	for i := start; i < end; i++ {
		if m.rest[i] != '\n' {
			m.rest[i] = ' '
		}
	}
}

// endOfReference returns the offset after the $X, $(...) or ${...} that starts at dollar.
func endOfReference(text string, dollar int) int {
	open := text[dollar+1]
	closer, hasBrackets := map[byte]byte{'(': ')', '{': '}'}[open]
	if !hasBrackets {
		return dollar + 2
	}
	depth := 0
	for i := dollar + 1; i < len(text); i++ {
		switch text[i] {
		case open:
			depth++
		case closer:
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
	return len(text)
}
