package gen

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// call runs one test for some of the classes.
type call struct {
	// Start is the call's source up to its test, and Body is that of the test.
	Start, Body string
}

// classTest is the body of one class's test, line by line. A comment is a part of the line after it.
type classTest struct {
	class string
	lines []string
}

// callsOf returns the calls for a file's cases. Classes share one if their tests are the same, or with mayDiffer if
// they differ only in some statements. A change of one class's limit then changes only the lines that have that limit.
func callsOf(file *testFile, all []string, mayDiffer bool) (calls []call, err error) {
	var groups [][]classTest
	for _, each := range file.Cases {
		var body strings.Builder
		if err := templates.ExecuteTemplate(&body, file.kind, each); err != nil {
			return nil, fmt.Errorf("generating a %s test: %w", file.kind, err)
		}
		test := classTest{each.Class, commentedLine.FindAllString(strings.TrimSpace(body.String()), -1)}
		i := slices.IndexFunc(groups, func(group []classTest) bool {
			return slices.EqualFunc(group[0].lines, test.lines, func(a, b string) bool {
				return a == b || mayDiffer && (codeOf(a) == codeOf(b) || isWhole(a) && isWhole(b))
			})
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], test)
	}
	for _, group := range groups {
		calls = append(calls, call{startOf(group, all), bodyOf(group)})
	}
	return calls, nil
}

var commentedLine = regexp.MustCompile(`(?m)(^\t*//.*\n)*^.*$`)

// codeOf leaves out a line's comment. Only code shapes a test, so that new wording never makes a suite stale.
func codeOf(line string) string { return strings.TrimSpace(line[strings.LastIndex(line, "\n")+1:]) }

// isWhole reports whether a line is a whole statement that declares nothing, and so can be put in a case.
func isWhole(line string) bool {
	return slices.ContainsFunc([]string{"assert.", "spec.", "target."},
		func(start string) bool { return strings.HasPrefix(codeOf(line), start) })
}

// startOf names a group's classes. The first class's group names only those that it does not cover, so that a new class
// that is like the first changes nothing in the file.
func startOf(group []classTest, all []string) string {
	var names []string
	for _, test := range group {
		names = append(names, test.class)
	}
	switch others := slices.DeleteFunc(slices.Clone(all), func(n string) bool { return slices.Contains(names, n) }); {
	case len(others) == 0:
		return "EachClass(t, "
	case names[0] == all[0]:
		return "EachClassBut(t, " + literal(others) + ", "
	case len(names) == 1:
		return "Class(t, " + literal(names[0]) + ", "
	default:
		return "Classes(t, " + literal(names) + ", "
	}
}

// bodyOf writes each line that a group shares once, and a switch for each run of lines that it does not.
func bodyOf(group []classTest) string {
	first := group[0].lines
	isShared := func(i int) bool {
		return !slices.ContainsFunc(group, func(t classTest) bool { return codeOf(t.lines[i]) != codeOf(first[i]) })
	}
	var body []string
	for start, end := 0, 0; start < len(first); start = end {
		end = start + 1
		if isShared(start) {
			body = append(body, first[start])
			continue
		}
		for end < len(first) && !isShared(end) {
			end++
		}
		body = append(body, switchOf(group, start, end))
	}
	return strings.Join(body, "\n")
}

// switchOf has a case for each form of these lines. The first class's is the default, so no class is left without one.
func switchOf(group []classTest, start, end int) string {
	var forms []string
	classes, sources := map[string][]string{}, map[string]string{}
	for _, test := range group {
		var form string
		for _, line := range test.lines[start:end] {
			form += codeOf(line) + "\n"
		}
		if classes[form] == nil {
			forms, sources[form] = append(forms, form), strings.Join(test.lines[start:end], "\n")
		}
		classes[form] = append(classes[form], literal(test.class))
	}
	var cases strings.Builder
	for _, form := range forms[1:] {
		fmt.Fprintf(&cases, "case %s:\n%s\n", strings.Join(classes[form], ", "), sources[form])
	}
	return fmt.Sprintf("switch class.Name() {\n%sdefault:\n%s\n}", &cases, sources[forms[0]])
}
