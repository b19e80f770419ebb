package gen

import "slices"

// calls takes one case for each class that has a check, and returns the cases to write. Classes whose tests would have
// the same text share one case. The first class's case names only the classes that it does not cover, so that a new
// class that is like the first changes nothing in the file.
func calls(cases []classCase, all []string, textOf func(classCase) string) (written []classCase) {
	var classes [][]string
	var texts []string
	for _, each := range cases {
		text := textOf(each)
		i := slices.Index(texts, text)
		if i < 0 {
			i, written, classes, texts = len(written), append(written, each), append(classes, nil), append(texts, text)
		}
		classes[i] = append(classes[i], each.Class)
	}
	for i, names := range classes {
		others := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(names, name) })
		switch {
		case len(others) == 0:
			written[i].Call = "EachClass(t, "
		case names[0] == all[0]:
			written[i].Call = "EachClassBut(t, " + literal(others) + ", "
		case len(names) == 1:
			written[i].Call = "Class(t, " + literal(names[0]) + ", "
		default:
			written[i].Call = "Classes(t, " + literal(names) + ", "
		}
	}
	return written
}
