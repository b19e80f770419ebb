package compose

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/compose-spec/compose-go/v2/interpolation"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/tree"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// composeVariables fills variables in as Compose does, from the environment and then .env. One that has neither a value
// nor a default is left as ${NAME}, where Compose would leave nothing, so that its control can say "not shown".
type composeVariables struct {
	environment func(name string) (string, bool)
	dotenv      map[string]string
	// corrected maps a name, and the value that compose-go gives it from an included file, to the right value.
	corrected map[[2]string]string
	// used maps each variable that was asked for to its value, and defaulted holds those that gave way to a default.
	used      map[string]string
	defaulted map[string]bool
	// filledIn counts the bytes that variables have added. Past the limit on a file, they add no more.
	filledIn int
	// tooNested is true once a value has been past mostDefaults.
	tooNested bool
	// These describe the last value that was filled in, for the cast that compose-go calls next.
	lastVaried, lastInherited bool
}

func newComposeVariables(dir string, environment func(string) (string, bool)) (*composeVariables, error) {
	variables := &composeVariables{
		environment: environment, corrected: map[[2]string]string{}, used: map[string]string{},
		defaulted: map[string]bool{},
	}
	file, text, err := dotenvIn(dir)
	if err == nil {
		variables.dotenv, err = variables.parseDotenv(file, text)
	}
	return variables, err
}

func (v *composeVariables) lookUp(name string) (string, bool) {
	if value, isSet := v.environment(name); isSet {
		return value, true
	}
	value, isSet := v.dotenv[name]
	return value, isSet
}

// withDefault matches ${NAME:-default} and ${NAME:+alternative}, and each without its colon.
var withDefault = regexp.MustCompile(`\$\$|\$\{([A-Za-z_]\w*)(:?)[-+]`)

// mostDefaults is the limit for one line, since compose-go reads the rest of the line again for each.
const mostDefaults = 32

var withOperator = regexp.MustCompile(`\$\{\w+:?[-+?]`)

func hasTooManyDefaults(text string) bool {
	for line := range strings.Lines(text) {
		if len(withOperator.FindAllStringIndex(line, mostDefaults+1)) > mostDefaults {
			return true
		}
	}
	return false
}

func tooManyDefaults(file string) error {
	return verdict.BadInput(verdict.Position{File: file},
		fmt.Sprintf("a line is past the limit of %d variables with a default", mostDefaults), "split it, or nest fewer")
}

func (v *composeVariables) noteDefaults(text string, lookUp template.Mapping) {
	for _, match := range withDefault.FindAllStringSubmatch(text, -1) {
		if match[1] == "" {
			continue // $$ is a dollar sign
		} else if value, isSet := lookUp(match[1]); !isSet || value == "" && match[2] == ":" {
			v.defaulted[match[1]] = true
		}
	}
}

// defaultsNote matters most under sudo, where a default may stand in for a value that the real launch has.
func (v *composeVariables) defaultsNote() string {
	names := slices.Sorted(maps.Keys(v.defaulted))
	if len(names) == 0 {
		return ""
	}
	names = names[:min(len(names), 20)]
	note := "These variables are not set, so their defaults were used: " + strings.Join(names, ", ") + "."
	if _, underSudo := v.environment("SUDO_UID"); underSudo {
		note += " sudo hides yours, unless it is given --preserve-env=" + strings.Join(names, ",") + "."
	}
	return note
}

// withNoDefault matches $NAME, ${NAME} and ${NAME:?message}.
var withNoDefault = regexp.MustCompile(`\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:\}|:?\?))`)

func (v *composeVariables) substitute(text string, included template.Mapping) (string, error) {
	v.lastVaried, v.lastInherited = false, false
	if !strings.Contains(text, "$") || v.tooNested {
		return text, nil
	} else if hasTooManyDefaults(text) {
		v.tooNested = true
		return "", nil
	}
	required := map[string]bool{}
	for _, match := range withNoDefault.FindAllStringSubmatch(text, -1) {
		required[match[1]+match[2]] = true
	}
	lookUp := func(name string) (string, bool) {
		if value, isSet := v.lookUp(name); isSet {
			return value, true
		}
		value, isSet := included(name)
		if right, differs := v.corrected[[2]string{name, value}]; isSet && differs {
			value = right
		}
		return value, isSet
	}
	v.noteDefaults(text, lookUp)
	filled, err := template.Substitute(text, func(name string) (string, bool) {
		value, isSet := lookUp(name)
		v.used[name], v.lastVaried = value, true
		v.filledIn += len(value)
		if v.filledIn > document.MaxBytes {
			return "", true
		}
		// A default says that the variable is a setting. Without one, or under such a name, it is passed through.
		v.lastInherited = v.lastInherited || control.LooksLikeCredential(name) ||
			required[name] && name != "PWD"
		if value == "" && required[name] {
			return "${" + name + "}", true
		}
		return value, isSet
	})
	if err != nil {
		return text, nil //nolint:nilerr // such as $(date) in a command; the error would quote the value
	}
	return filled, nil
}

var unfilled = regexp.MustCompile(`\$\{\w+\}`)

func (v *composeVariables) casts() map[tree.Path]interpolation.Cast {
	markIf := func(condition *bool) interpolation.Cast {
		return func(value string) (any, error) {
			if *condition {
				return value + format.FromOutside, nil
			}
			return value, nil
		}
	}
	return map[tree.Path]interpolation.Cast{
		tree.NewPath("services", "*", "runtime"):          markIf(&v.lastVaried),
		tree.NewPath("services", "*", "environment", "*"): markIf(&v.lastInherited),
		// compose-go takes a limit as text, or as a variable, only in this form.
		tree.NewPath("services", "*", "ulimits", "*"): func(value string) (any, error) {
			return map[string]any{"soft": value, "hard": value}, nil
		},
		// Which port is published does not matter, but compose-go needs a number.
		tree.NewPath("services", "*", "ports", tree.PathMatchList): func(value string) (any, error) {
			if format.IsVariable(value) {
				return unfilled.ReplaceAllString(value[strings.LastIndex(value, ":")+1:], "1"), nil
			}
			return value, nil
		},
	}
}

func (v *composeVariables) names() []string { return slices.Sorted(maps.Keys(v.used)) }

// hider puts each variable's name back in place of its value, so that a file cannot have us print the environment.
// The shortest values are left: they are no secret, and would match inside ordinary words.
func (v *composeVariables) hider() *strings.Replacer {
	const shortest = 5
	var pairs []string
	for _, name := range slices.SortedFunc(slices.Values(v.names()), func(a, b string) int {
		return cmp.Compare(len(v.used[b]), len(v.used[a]))
	}) {
		// Readers cut values at these characters, and put a capability's name in upper case.
		value := v.used[name]
		separates := func(c rune) bool { return strings.ContainsRune(":=,@\"\\", c) || unicode.IsSpace(c) }
		for _, piece := range append([]string{value, path.Clean(value)}, strings.FieldsFunc(value, separates)...) {
			if len(strings.TrimPrefix(strings.ToUpper(piece), "CAP_")) >= shortest {
				pairs = append(pairs, piece, "${"+name+"}", strings.TrimPrefix(strings.ToUpper(piece), "CAP_"),
					"${"+name+"}", strings.ToLower(piece), "${"+name+"}")
			}
		}
	}
	return strings.NewReplacer(pairs...)
}
