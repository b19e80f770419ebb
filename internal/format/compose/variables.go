package compose

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"unicode"

	"github.com/compose-spec/compose-go/v2/dotenv"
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
	dotenv map[string]string
	// used maps each variable that was asked for to its value.
	used map[string]string
	// These describe the last value that was filled in, for the cast that compose-go calls next.
	lastVaried, lastInherited bool
}

func newComposeVariables(dir string) (*composeVariables, error) {
	variables, file := &composeVariables{used: map[string]string{}}, filepath.Join(dir, ".env")
	_, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || format.IsFolder(file) {
		return variables, nil
	} else if !isRegular(file) {
		return nil, verdict.BadInput(verdict.Position{File: file}, "this file of variables is not a regular file",
			"replace it with one")
	}
	text, err := document.ReadTextFile(file, "")
	if err != nil {
		return nil, err
	}
	if variables.dotenv, err = dotenv.UnmarshalWithLookup(text, os.LookupEnv); err != nil {
		return nil, verdict.BadInput(verdict.Position{File: file}, "Compose cannot read this file of variables",
			"write one NAME=value on each line")
	}
	return variables, nil
}

// withNoDefault matches $NAME, ${NAME} and ${NAME:?message}.
var withNoDefault = regexp.MustCompile(`\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:\}|:?\?))`)

func (v *composeVariables) substitute(text string, included template.Mapping) (string, error) {
	var required []string
	for _, match := range withNoDefault.FindAllStringSubmatch(text, -1) {
		required = append(required, match[1]+match[2])
	}
	v.lastVaried, v.lastInherited = false, false
	filled, err := template.Substitute(text, func(name string) (string, bool) {
		value, isSet := os.LookupEnv(name)
		if !isSet {
			value, isSet = v.dotenv[name]
		}
		if !isSet {
			value, isSet = included(name)
		}
		v.used[name], v.lastVaried = value, true
		// A default says that the variable is a setting. Without one, or under such a name, it is passed through.
		v.lastInherited = v.lastInherited || control.LooksLikeCredential(name) ||
			slices.Contains(required, name) && name != "PWD"
		if value == "" && slices.Contains(required, name) {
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
