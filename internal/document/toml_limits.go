package document

import (
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

var tomlText = regexp.MustCompile(`(?s)"""(\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*`)

// CheckTOML holds TOML to the limits before it is parsed, since the library has none, and keeps the whole path of
// every key. Each dot is a level.
func CheckTOML(file, text string) error {
	const longestPath = 4 << 10
	if err := CheckCodeSize(file, text, "TOML"); err != nil {
		return err
	}
	bare := tomlText.ReplaceAllStringFunc(text, func(text string) string {
		if text[0] == '#' {
			return ""
		}
		return strings.Repeat("x", len(text))
	})
	type path struct{ depth, length int }
	// outer has the path at each bracket that is open.
	here, outer, inValue := path{}, []path{{}}, false
	at := verdict.Position{File: file}
	for _, char := range bare {
		here.length++
		switch char {
		case '.':
			here.depth++
		case '=':
			inValue = true
		case '[', '{':
			here.depth++
			outer = append(outer, here)
		case ']', '}':
			outer = outer[:max(len(outer)-1, 1)]
		case ',', '\n':
			here, inValue = outer[len(outer)-1], inValue && len(outer) > 1
		}
		if here.depth > MaxDepth {
			return NestedTooDeeply(at)
		} else if namesTable := char == '{' || char == ']' && !inValue; namesTable && here.length > longestPath {
			return verdict.BadInput(at, "a table's name is past the limit of 4 KiB", "check that it is the right file")
		}
	}
	return nil
}
