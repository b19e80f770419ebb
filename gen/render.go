package gen

import (
	"bytes"
	"cmp"
	"context"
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
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

//go:embed templates/*.tmpl
var templateFiles embed.FS

// A profile's text reaches Go source only through literal and comment.
var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"literal": literal, "json": jsonLiteral, "comment": comment, "name": exportedName,
}).ParseFS(templateFiles, "templates/*.tmpl"))

// testFile is the data for one file: one control, mutation, fixture or target, and a case for each class that has it.
type testFile struct {
	kind  string
	ID    string
	About any
	Cases []classCase
	// Calls are the cases as they are written.
	Calls []call
}

type classCase struct {
	// ID and About are those of the file.
	ID       string
	About    any
	Class    string
	Values   []control.Value
	Edits    []mutation.Edit
	DeniedBy []string
	// ClassClaims are those that a target is not held to.
	Claims, ClassClaims []fixtures.Claim
	Mandatory           bool
	// Controls are those that a target must meet, and Waived those that it has a waiver for.
	Controls, Waived []string
	Waivers          []verdict.Waiver
	// OnlyRead is for a target that has `live: false`.
	OnlyRead bool
}

// plainSince is the revision from which a suite has cluster tests only for a class with a Pod, says what a target does
// not show, and gives one test to classes that differ in a value. A suite is compared with the form of its revision.
const plainSince = 3

// render returns the suite's tests, for the recorded revision.
func render(ctx context.Context, options Options, recorded record) (map[string][]byte, error) {
	revision := recorded.Revision
	read, err := profile.Load(options.Profile)
	if err != nil {
		return nil, err
	}
	classes, err := read.Select(options.Class)
	if err != nil {
		return nil, err
	}
	tests, err := testFilesOf(classes, revision)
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
	suite := map[string]any{
		"Profile": filepath.ToSlash(relative), "Class": options.Class, "Policy": read.Policy, "Revision": revision,
		"Needs": recorded.Needs,
	}
	suite["Waivers"] = slices.ContainsFunc(classes, func(class *profile.Class) bool {
		return slices.ContainsFunc(class.Targets, func(target profile.Target) bool { return len(target.Waivers) > 0 })
	})
	var names []string
	for _, class := range classes {
		names = append(names, class.Name)
	}
	suite["Classes"] = names
	cluster := clusterTests{Edits: slices.Clone(podedit.All), IsForAll: revision < plainSince}
	cluster.Edits = slices.DeleteFunc(cluster.Edits, func(edit podedit.Edit) bool { return edit.Since > revision })
	var withPods []string
	if !cluster.IsForAll {
		withPods = classesWithPods(ctx, read, classes, options, recorded)
	}
	suite["WithPods"] = withPods
	if len(cluster.Edits) > 0 && (cluster.IsForAll || withPods != nil) {
		if files[clusterFile], err = execute("cluster", cluster); err != nil {
			return nil, err
		}
	}
	if files[suiteFile], err = execute("suite", suite); err != nil {
		return nil, err
	}
	for name, each := range tests {
		if each.Calls, err = callsOf(each, names, revision >= plainSince); err != nil {
			return nil, err
		}
		if files[name], err = execute(each.kind, each); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// testFilesOf works from the classes with nothing pinned, which is what keeps digests out of the suite.
func testFilesOf(classes []*profile.Class, revision int) (map[string]*testFile, error) {
	files := map[string]*testFile{}
	add := func(kind, id string, since int, about any, one classCase) {
		if since > revision {
			return
		}
		name := kind + "_" + strings.NewReplacer("_", "__", "-", "_").Replace(id) + suffix
		if files[name] == nil {
			files[name] = &testFile{kind: kind, ID: id, About: about}
		}
		one.ID, one.About = id, about
		files[name].Cases = append(files[name].Cases, one)
	}
	brokered := slices.ContainsFunc(classes, func(class *profile.Class) bool { return class.Egress != nil })
	for _, class := range classes {
		if err := project.Validate(class); err != nil {
			return nil, err
		}
		launch := class.Spec()
		for _, each := range control.All {
			if brokered {
				each.Passes = cmp.Or(each.PassesWithBroker, each.Passes)
			}
			values := each.ValuesAt(revision, launch)
			add("control", each.ID, each.Since, each, classCase{Class: class.Name, Values: values})
		}
		for _, each := range class.AllMutations() {
			deniedBy := control.At(revision, each.Expected(launch, &class.Class))
			add("mutation", each.ID, each.Since, each, classCase{
				Class: class.Name, Edits: each.Edits(launch), DeniedBy: deniedBy,
			})
		}
		for _, each := range class.Targets {
			about := each.Source()
			if each.Workload != "" {
				about = each.Workload + ", in " + about + ","
			}
			add("target", each.ID, check.First, about, targetCase(class, each, revision))
		}
		for _, each := range fixtures.For(fixtures.ClassOf(class)) {
			add("fixture", each.ID, each.Since, each, fixtureCase(class, each, revision))
		}
	}
	return files, nil
}

func targetCase(class *profile.Class, target profile.Target, revision int) classCase {
	one := classCase{Class: class.Name, Waivers: target.Waivers, OnlyRead: target.OnlyRead && revision >= plainSince}
	for _, id := range control.At(revision, control.IDs()) {
		isWaived := slices.ContainsFunc(target.Waivers, func(w verdict.Waiver) bool { return w.Control == id })
		if isWaived && revision >= plainSince {
			one.Waived = append(one.Waived, id)
		} else {
			one.Controls = append(one.Controls, id)
		}
	}
	return one
}

func fixtureCase(class *profile.Class, fixture fixtures.Fixture, revision int) classCase {
	one := classCase{Class: class.Name, Mandatory: fixture.IsMandatory(class.Mandatory)}
	for _, claim := range fixture.Claims(fixtures.ClassOf(class)) {
		switch {
		case claim.Since > revision:
		case claim.OfClass:
			one.ClassClaims = append(one.ClassClaims, claim)
		default:
			one.Claims = append(one.Claims, claim)
		}
	}
	return one
}

func execute(name string, data any) ([]byte, error) {
	source := bytes.NewBufferString(header + "\n\n")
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
	if strconv.CanBackquote(text) &&
		!strings.ContainsFunc(text, func(char rune) bool { return !unicode.IsPrint(char) }) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

// comment joins text into wrapped line comments. The space after each "//" keeps it from being a directive.
func comment(parts ...any) string {
	const width = 108
	var lines []string
	for word := range strings.FieldsSeq(safetext.Line(fmt.Sprint(parts...))) {
		last := len(lines) - 1
		if last >= 0 && (len(lines[last])+len(word) < width || strings.HasPrefix(word, "+build")) {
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

// futurePath is sys.RealPath for a folder that may not exist yet.
func futurePath(dir string) (string, error) {
	dir = filepath.Clean(dir)
	resolved, err := sys.RealPath(dir)
	if err == nil || filepath.Dir(dir) == dir {
		return resolved, err
	}
	parent, err := futurePath(filepath.Dir(dir))
	return filepath.Join(parent, filepath.Base(dir)), err
}
