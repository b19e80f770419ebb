package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// overview is a check of many workloads, sorted for a maintainer who has one screen to learn what to do.
type overview struct {
	*Report
	groups []group
	// code is the part of the last group that is a program's source. It is shown first, and not with the rest.
	code group
	// others are the subjects that are more than a workload's controls, such as a profile's class.
	others []*verdict.Subject
}

// group is the workloads of one kind.
type group struct {
	kind  verdict.Kind
	title string
	// unmet did not hold.
	held, unmet []*verdict.Subject
}

// HasOverview reports whether a check of this many workloads opens with a table and the next steps.
func HasOverview(search *verdict.Search, workloads int) bool {
	const few = 10
	return search != nil && (len(search.Folders) > 0 || workloads > few)
}

// overview returns nil for a report that has no need of one.
func (r *Report) overview() *overview {
	if !HasOverview(r.Search, len(r.Subjects)) {
		return nil
	}
	o := &overview{Report: r, code: group{title: "Programs that start containers"}, groups: []group{
		{kind: verdict.AsksForGVisor, title: "Workloads that ask for gVisor"},
		{kind: verdict.OtherWorkload, title: "Other workloads"},
		{kind: verdict.Unread, title: "Launches that could not be read"},
	}}
	for i := range r.Subjects {
		subject := &r.Subjects[i]
		switch at := slices.IndexFunc(o.groups, func(g group) bool { return g.kind == subject.Kind }); {
		case at < 0 || subject.Cluster != nil || subject.Waivers != nil:
			o.others = append(o.others, subject)
		case subject.Status.Held():
			o.groups[at].held = append(o.groups[at].held, subject)
		default:
			o.groups[at].unmet = append(o.groups[at].unmet, subject)
			if subject.Format == format.Source {
				o.code.unmet = append(o.code.unmet, subject)
			}
		}
	}
	return o
}

func (g group) all() []*verdict.Subject { return slices.Concat(g.unmet, g.held) }

// detailed returns the workloads whose findings are given. Those that were asked for by name always are.
func (o *overview) detailed() (subjects []*verdict.Subject) {
	all := o.All || len(o.Search.Folders) == 0 || o.Search.Workloads != nil
	for _, each := range o.groups {
		for _, subject := range each.all() {
			if all || each.kind == verdict.AsksForGVisor || slices.Contains(o.Search.Files, subject.File) {
				subjects = append(subjects, subject)
			}
		}
	}
	return subjects
}

// notCode returns the launches that could not be read, apart from programs.
func (o *overview) notCode() group {
	unread := o.groups[2]
	unread.unmet = slices.DeleteFunc(slices.Clone(unread.unmet), func(s *verdict.Subject) bool {
		return s.Format == format.Source
	})
	return unread
}

// nextSteps are in the order in which to take them.
func (o *overview) nextSteps() (steps []string) {
	asking, other, unread := o.groups[0], o.groups[1], o.notCode()
	var programs []string
	for _, program := range o.code.unmet {
		if !format.IsTestFile(program.File) {
			programs = append(programs, program.File)
		}
	}
	if programs != nil {
		steps = append(steps, "Code starts containers here, and is not read: "+safetext.FirstFew(programs, 2)+". "+
			"While a sandbox runs, `sudo sandvet audit` checks it. Leave out what starts none with --exclude GLOB.")
	} else {
		unread = o.groups[2] // the last step is enough for a test's
	}
	if arguments := o.Search.FixArguments; arguments != nil {
		steps = append(steps, "Run `sandvet fix "+safetext.ShellWords(arguments)+
			"` for the edits that need no decision; --write applies them. The rest is below.")
	} else if len(asking.unmet) > 0 {
		files := safetext.FirstFew(o.filesToChange(asking.unmet), 3)
		steps = append(steps, "Make the changes that are given below, in "+files+".")
	}
	var unchecked []string
	for _, problem := range o.inputProblems() {
		unchecked = append(unchecked, problem.Subject)
	}
	if unchecked != nil {
		steps = append(steps, fmt.Sprintf("Repair %s, which could not be checked. The cause is below.",
			safetext.FirstFew(unchecked, 3)))
	}
	var packages []string
	for _, launch := range unread.unmet {
		if launch.Format == format.Helm || launch.Format == format.Kustomize {
			packages = append(packages, launch.Name)
		}
	}
	if packages != nil && !o.Search.Rendered {
		steps = append(steps,
			"Add --render to have helm and kustomize say what these start: "+safetext.FirstFew(packages, 3)+".")
	}
	if len(other.unmet) > 0 {
		steps = append(steps, "Look through the other workloads. If one runs untrusted code, give it gVisor; "+
			"--all says what else it lacks. Leave out the rest with --exclude GLOB, or pick with --workload NAME.")
	}
	if len(unread.unmet) > len(packages) || o.Search.Rendered && packages != nil {
		steps = append(steps, "For each launch that could not be read, do what its line says, or leave its file out.")
	}
	if o.Status.Held() && len(asking.held) > 0 {
		steps = append(steps, "Run `sandvet init`, and then `sandvet verify` to see what a host really enforces.")
	}
	return steps
}

// filesToChange returns where the findings are, which may be in an engine's settings.
func (o *overview) filesToChange(subjects []*verdict.Subject) (files []string) {
	for _, subject := range subjects {
		for _, problem := range o.problemsOf(subject) {
			files = append(files, problem.File)
		}
	}
	return safetext.Unique(files)
}

// gist is all that a workload's one line says after its status.
func (r *Report) gist(subject *verdict.Subject) string {
	if subject.Status.Held() {
		return meaning(subject)
	}
	var worst []string
	gist := ""
	for _, problem := range r.problemsOf(subject) {
		if problem.Rule == verdict.RuleUnseen && subject.Kind == verdict.Unread {
			gist = fmt.Sprintf("%s: %s; %s", verdict.NotShown, problem.Message, problem.Fix)
		} else if !slices.Contains(worst, problem.ID) {
			worst = append(worst, problem.ID)
		}
	}
	switch {
	case gist == "":
		return meaning(subject) + ": " + safetext.FirstFew(worst, 3)
	case worst == nil:
		return gist
	default:
		return "it fails " + safetext.FirstFew(worst, 3) + ", and the rest is " + gist
	}
}

// shared returns the problems of many workloads, with each that several have said once.
func shared(subjects []*verdict.Subject, problemsOf func(*verdict.Subject) []Problem) (problems []Problem) {
	const mostPlaces = 3
	type key struct{ title, message, fix string }
	index, places := map[key]int{}, map[int][]string{}
	for _, subject := range subjects {
		for _, problem := range problemsOf(subject) {
			same := key{problem.Title(), problem.Message, problem.Fix}
			if _, isKnown := index[same]; !isKnown {
				index[same], problems = len(problems), append(problems, problem)
			}
			first := index[same]
			place := problem.Subject
			if problem.Position != problems[first].Position {
				place += " (" + problem.String() + ")"
			}
			places[first] = append(places[first], place)
		}
	}
	for i := range problems {
		problems[i].Subject = safetext.FirstFew(places[i], mostPlaces)
		problems[i].isShared = true
	}
	slices.SortStableFunc(problems, worstFirst)
	return problems
}

// sharedNotes returns each note once.
func sharedNotes(subjects []*verdict.Subject) (notes []string) {
	const most = 12
	for _, subject := range subjects {
		notes = append(notes, notesOf(subject)...)
	}
	notes = safetext.Unique(notes)
	if len(notes) > most {
		return append(notes[:most], fmt.Sprintf("--format json has %d more notes.", len(notes)-most))
	}
	return notes
}

// searchLines say what the check left out.
func (r *Report) searchLines() (lines []string) {
	search := r.Search
	if search == nil {
		return nil
	}
	orNothing := func(items []string) string { return cmp.Or(safetext.FirstFew(items, 8), "nothing") }
	if search.Exclude != nil {
		lines = append(lines, "--exclude left out "+orNothing(search.Excluded)+".")
	}
	if search.Workloads != nil {
		lines = append(lines, "--workload left out "+orNothing(search.LeftOut)+".")
	}
	if search.Ignored > 0 {
		lines = append(lines, ".gitignore left out "+safetext.Count(search.Ignored, "path")+".")
	}
	if search.Rendered && slices.ContainsFunc(r.Inputs, func(i verdict.Input) bool { return i.Format == format.Helm }) {
		lines = append(lines, "A chart gets its own values, and each values*.yaml beside it. Others may start more.")
	}
	if search.Sources != nil {
		lines = append(lines, search.SourcesNote()+".")
	}
	return lines
}

// filesLine stands in for a list of every file.
func (o *overview) filesLine() string {
	read := 0
	for _, input := range o.Inputs {
		if input.Format != "" && input.Problem == nil {
			read++
		}
	}
	return fmt.Sprintf("Read %s, and skipped %d that start no container. --format json lists them.",
		safetext.Count(read, "file"), len(o.Inputs)-read-len(o.inputProblems()))
}
