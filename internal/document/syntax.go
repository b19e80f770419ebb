package document

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// syntaxError repeats nothing of the source, which could hold a secret.
func (c *converter) syntaxError(text string, err error) error {
	// The parser's errors have types that it does not export, and their own text leaves out some positions.
	var stop struct {
		Message string
		Mark    struct{ Line, Column int }
	}
	fields, _ := json.Marshal(err) // whatever is missing stays zero
	_ = json.Unmarshal(fields, &stop)
	at := verdict.Position{File: c.file}
	isAlias := strings.Contains(err.Error(), "unknown anchor")
	if stop.Message != "" {
		at = c.position(stop.Mark.Line, stop.Mark.Column+1)
	}
	if reflect.TypeOf(err).Name() == "ParserError" && !isAlias {
		at.Line++ // these alone count from 0
	}
	switch {
	case strings.Contains(err.Error(), "max depth"):
		return NestedTooDeeply(at)
	case isAlias:
		// An unquoted password that starts with * would be quoted back.
		return verdict.BadInput(at, "this alias has no anchor", "define the anchor above this line, or quote the text")
	default:
		return badSyntax(at, cmp.Or(stop.Message, "it has a character that YAML does not allow"), text)
	}
}

func badSyntax(at verdict.Position, message, text string) error {
	fix := "check the indentation, quotes and brackets here"
	switch start := strings.TrimSpace(text); {
	case strings.HasPrefix(start, "```"):
		fix = "remove the Markdown fence around it"
	case strings.HasPrefix(start, "//"):
		fix = "start comments with #"
	case strings.ContainsRune(text, '\u00a0'):
		fix = "replace each no-break space, as copied from a web page, with a plain one"
	case strings.Contains(text, "\n\t") && !strings.HasPrefix(start, "{"):
		fix = "indent with spaces, not tabs"
	}
	return verdict.BadInput(at, "this is not valid YAML or JSON: "+message, fix)
}
