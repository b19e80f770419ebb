package gen

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"go/format"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

//go:embed templates/*.tmpl
var templateFiles embed.FS

// A profile's text reaches Go source only through literal and comment.
var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"literal": literal, "json": jsonLiteral, "comment": comment, "name": exportedName,
}).ParseFS(templateFiles, "templates/*.tmpl"))

// check is the data for one file: one control, mutation or fixture, and a case for each class that has it.
type check struct {
	kind  string
	ID    string
	About any
	Cases []classCase
}

type classCase struct {
	Class     string
	Values    []control.Value
	Edits     []mutation.Edit
	DeniedBy  []string
	Claims    []fixtures.Claim
	Mandatory bool
	Controls  []string
	Waivers   []verdict.Waiver
}

func render(options Options) (map[string][]byte, error) {
	read, err := profile.Load(options.Profile)
	if err != nil {
		return nil, err
	}
	classes, err := read.Select(options.Class)
	if err != nil {
		return nil, err
	}
	checks, err := checksOf(classes)
	if err != nil {
		return nil, err
	}
	out, err := futurePath(options.Out)
	if err != nil {
		return nil, err
	}
	relative, err := filepath.Rel(out, filepath.Join(read.Dir, filepath.Base(read.Path)))
	if err != nil {
		return nil, err
	}

	files := map[string][]byte{}
	suite := map[string]any{"Profile": filepath.ToSlash(relative), "Class": options.Class, "Policy": read.Policy}
	suite["Waivers"] = slices.ContainsFunc(classes, func(class *profile.Class) bool {
		return slices.ContainsFunc(class.Targets, func(target profile.Target) bool { return len(target.Waivers) > 0 })
	})
	if files["suite"+suffix], err = execute("suite", suite); err != nil {
		return nil, err
	}
	for name, each := range checks {
		if files[name], err = execute(each.kind, each); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// checksOf works from the classes with nothing pinned, which is what keeps digests out of the suite.
func checksOf(classes []*profile.Class) (map[string]*check, error) {
	checks := map[string]*check{}
	add := func(kind, id string, about any, one classCase) {
		name := kind + "_" + strings.NewReplacer("_", "__", "-", "_").Replace(id) + suffix
		if checks[name] == nil {
			checks[name] = &check{kind: kind, ID: id, About: about}
		}
		checks[name].Cases = append(checks[name].Cases, one)
	}
	brokered := slices.ContainsFunc(classes, func(class *profile.Class) bool { return class.Egress != nil })
	for _, class := range classes {
		if err := verify.Validate(class); err != nil {
			return nil, err
		}
		spec := class.Spec()
		for _, each := range control.All {
			if brokered {
				each.Passes = cmp.Or(each.PassesWithBroker, each.Passes)
			}
			add("control", each.ID, each, classCase{Class: class.Name, Values: each.Values(spec)})
		}
		for _, each := range class.AllMutations() {
			add("mutation", each.ID, each, classCase{Class: class.Name, Edits: each.Edits(spec), DeniedBy: mutation.InControlOrder(each.DeniedBy)})
		}
		for _, each := range class.Targets {
			about := each.Source()
			if each.Workload != "" {
				about = each.Workload + ", in " + about + ","
			}
			add("target", each.ID, about, classCase{Class: class.Name, Controls: control.IDs(), Waivers: each.Waivers})
		}
		underTest := verify.UnderTest(class, spec)
		for _, each := range fixtures.For(underTest) {
			add("fixture", each.ID, each, classCase{Class: class.Name, Claims: each.Claims(underTest), Mandatory: verify.IsMandatory(class, each)})
		}
	}
	return checks, nil
}

func execute(name string, data any) ([]byte, error) {
	source := bytes.NewBufferString(Header + "\n\n")
	if err := templates.ExecuteTemplate(source, name+".tmpl", data); err != nil {
		return nil, fmt.Errorf("generating a %s test: %w", name, err)
	}
	formatted, err := format.Source(source.Bytes())
	if err != nil {
		return nil, fmt.Errorf("formatting a %s test: %w", name, err)
	}
	return formatted, nil
}

func literal(value any) string { return fmt.Sprintf("%#v", value) }

// jsonLiteral prefers backquotes, in which JSON reads as itself.
func jsonLiteral(text string) string {
	if strconv.CanBackquote(text) && !strings.ContainsFunc(text, func(char rune) bool { return !unicode.IsPrint(char) }) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

// comment joins text into wrapped line comments. The space after each "//" keeps it from being a directive.
func comment(parts ...any) string {
	const width = 112
	var lines []string
	for word := range strings.FieldsSeq(safetext.Line(fmt.Sprint(parts...))) {
		if last := len(lines) - 1; last >= 0 && (len(lines[last])+len(word) < width || strings.HasPrefix(word, "+build")) {
			lines[last] += " " + word
		} else {
			lines = append(lines, "// "+word)
		}
	}
	return strings.Join(lines, "\n")
}

// exportedName keeps a mark before a digit, so that "a-1" and "a1" stay apart.
func exportedName(id string) string {
	var name strings.Builder
	for word := range strings.SplitSeq(id, "-") {
		if unicode.IsDigit(rune(word[0])) {
			name.WriteByte('_')
		}
		name.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return name.String()
}
