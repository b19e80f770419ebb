package formats

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/compose"
	"github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/format/kubernetes"
	"github.com/sandvet/sandvet/internal/format/script"
	"github.com/sandvet/sandvet/internal/format/shell"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (c *collection) take(p *pending) {
	switch {
	case p.ContextOnly:
	case p.clues.Weight() > 0:
		c.programs = append(c.programs, p)
	case p.clues.Mentions:
		c.Search.Sources = append(c.Search.Sources, p.Path)
	}
	if !p.Named && p.skipped == "" && (p.kind == sourceFile || p.unreadable == nil && p.kind == unknownFile) {
		return
	}
	file := new(p.File)
	file.Context, file.Input = c.context, &verdict.Input{File: p.Path, Format: p.format, Skipped: p.skipped}
	c.inputs = append(c.inputs, file.Input)
	if !file.ContextOnly {
		c.files = append(c.files, file)
	}
	switch {
	case p.skipped != "":
	case p.packaged != nil:
		c.readPackage(p, file)
	case p.unreadable != nil:
		file.Fail(unreadable(p, file))
	default:
		err := c.read(p, file)
		if err != nil && (hasTemplateName(p.Path) || p.kind == dataFile && templateText.MatchString(p.Text)) {
			err = asTemplate(err)
		}
		file.Fail(err)
	}
	if file.Input.Format != format.Compose {
		file.Text = "" // only a project is read later
	}
}

// asTemplate takes the error for a file that a program fills in.
func asTemplate(err error) error {
	if _, isIncomplete := errors.AsType[format.Incomplete](err); !isIncomplete {
		problem := verdict.FindingOf(err)
		err = verdict.BadInput(problem.Position, "this looks like a template that a program fills in: "+problem.Message,
			"check what it comes to, or else "+problem.Fix)
	}
	return format.Incomplete{Err: err}
}

// unreadable is bad input only for a file that was named, or that plainly is a launch spec.
func unreadable(p *pending, file *format.File) error {
	switch {
	case p.Named || isPlainlySpec(p.Path, p.Text):
		return p.unreadable
	// Past the limit, only its start has been read.
	case p.Text == "", len(p.Text) >= document.MaxStreamBytes && p.kind != proseFile, script.NamesLaunch(p.Text),
		p.kind == shellFile && script.MayLaunch(p.Text):
		file.Workloads = append(file.Workloads, format.Unread(filepath.Base(p.Path), format.Script,
			verdict.Position{File: p.Path}, verdict.FindingOf(p.unreadable).Message,
			verdict.FindingOf(p.unreadable).Fix+"; or leave it out with --exclude"))
	default:
		file.Skip(verdict.FindingOf(p.unreadable).Message)
	}
	return nil
}

func (c *collection) readPackage(p *pending, file *format.File) {
	file.Input.File, file.Input.Format = p.packaged.file, p.packaged.format
	c.Cluster.Apart[filepath.Clean(file.Path)] = file.Path
	if _, err := c.readAll(p, file); err != nil || p.unparsed != nil {
		problem := verdict.FindingOf(cmp.Or(err, p.unparsed))
		file.Workloads = append(file.Workloads,
			p.packaged.unread(fmt.Sprintf("%s: %s", problem.Position, problem.Message), problem.Fix))
	}
}

// readAll reports whether any of a file's documents had a reader.
func (c *collection) readAll(p *pending, file *format.File) (read bool, err error) {
	if !p.inParts {
		return readDocuments(c.readers, file, p.roots)
	}
	type parsed struct {
		roots []*document.Node
		// odd has the error of each document that cannot be parsed.
		odd []error
	}
	for part := range inOrder(document.Parts(p.Path, p.Text, partSize), func(part document.Part) (got parsed) {
		if roots, failure := part.Parse(); failure == nil {
			return parsed{roots: roots}
		}
		for one := range part.Each() {
			roots, failure := one.Parse()
			if failure != nil && !isPlainlySpec("", one.Text) {
				failure = format.Incomplete{Err: failure}
			}
			got.roots, got.odd = append(got.roots, roots...), append(got.odd, failure)
		}
		return got
	}) {
		_, failure := readDocuments(c.readers, file, part.roots)
		err = cmp.Or(err, failure)
		for _, odd := range part.odd {
			file.Fail(odd)
		}
	}
	return true, err
}

func readDocuments(readers []format.Reader, file *format.File, roots []*document.Node) (read bool, err error) {
	readerOf := func(root *document.Node) int {
		return slices.IndexFunc(readers, func(r format.Reader) bool { return r.Matches(root) })
	}
	var unknown []*document.Node
	for _, root := range roots {
		members := []*document.Node{root}
		if root.Kind == document.List && readerOf(root) < 0 {
			members = root.Items
		}
		for _, member := range members {
			i := readerOf(member)
			if i < 0 {
				unknown = append(unknown, member)
				continue
			}
			read, file.Input.Format = true, cmp.Or(file.Input.Format, readers[i].Format)
			err = cmp.Or(err, readers[i].Read(file, member))
		}
	}
	for _, member := range unknown {
		if read {
			file.Skip(fmt.Sprintf("the document on line %d", member.Position.Line))
		}
	}
	return read, err
}

func (c *collection) read(p *pending, file *format.File) error {
	read, err := c.readAll(p, file)
	isHelm := p.unparsed != nil && kubernetes.HelmAction.MatchString(p.Text)
	switch {
	case read && file.Input.Format != format.DevContainer, err != nil:
		return err
	case p.unparsed != nil && p.mayBeData() && isPlainlySpec(p.Path, p.Text) && isHelm:
		return kubernetes.UnrenderedHelm(verdict.FindingOf(p.unparsed).Position)
	case p.unparsed != nil && p.kind == dataFile && isPlainlySpec(p.Path, p.Text):
		return p.unparsed
	case p.isRuntimeSettings():
		file.Input.Format = "runtime-settings"
		return c.context.AddTOML(file)
	case p.kind == quadletFile:
		file.Input.Format = format.Quadlet
		return errors.Join(docker.ReadQuadlet(file), c.readCommands(p, file))
	}
	files := len(c.files)
	if err := c.readCommands(p, file); err != nil || len(file.Workloads) > 0 || len(c.files) > files || read {
		file.Input.Format = cmp.Or(file.Input.Format, format.DockerRun)
		return err
	}
	return notASpec(p, file)
}

// mayBeData is true of a stream too, unless that is a script with a manifest in it.
func (p *pending) mayBeData() bool {
	return p.kind == dataFile || p.kind == unknownFile && !strings.Contains(p.Text, " <<")
}

// isRuntimeSettings asks more of a file that was found, since any project's TOML may have a binary_name.
func (p *pending) isRuntimeSettings() bool {
	if p.kind != tomlFile && !p.mayBeData() || p.kind == dataFile || !format.RunscSettings.MatchString(p.Text) {
		return false
	}
	namesRuntime := format.NamesGVisor(p.Path+p.Text) || strings.Contains(p.Text, "containerd")
	return p.Named || namesRuntime && !hasTemplateName(p.Path)
}

func (c *collection) readCommands(p *pending, file *format.File) error {
	if p.kind == sourceFile || p.kind != dataFile && !script.MayLaunch(p.Text) {
		return nil
	}
	whole := shell.Whole(p.Path, p.Text)
	r := script.NewReader(file, c.effects, func(text string, line int) bool { return c.readEmbedded(file, text, line) })
	isScalar := len(p.roots) == 1 && p.roots[0].Kind == document.Scalar
	switch {
	case p.kind == makeFile:
		r.ReadMakefile(whole)
	case p.kind == unitFile, p.kind == quadletFile, p.kind == dropInFile:
		r.ReadUnit(whole, p.kind == quadletFile)
	case p.kind == commandFile:
		r.Scan(whole, "sandvet does not parse "+p.language)
	case p.kind == tomlFile, p.kind == dataFile && p.unparsed != nil:
		r.Scan(whole, "the file around it is not parsed")
	case p.kind == dataFile && !isScalar, p.kind == unknownFile && hasSteps(p.roots):
		for _, root := range p.roots {
			r.ReadSteps(whole, root)
		}
	case p.kind == unknownFile && p.unparsed != nil && !script.NamesLaunch(p.Text):
	default:
		r.IsStrict, r.IsProse = p.Named, p.kind == proseFile || strings.HasSuffix(p.Path, ".md")
		r.Read(whole)
	}
	return r.Finish()
}

func hasSteps(roots []*document.Node) bool {
	return len(roots) > 0 && format.FirstSet(roots[0].Get("jobs"), roots[0].Get("runs")) != nil
}

// readEmbedded takes a here-document, and reports whether it is a launch spec.
func (c *collection) readEmbedded(script *format.File, text string, linesBefore int) bool {
	if !hasMarker(text) {
		return false
	}
	file := &format.File{
		Path: script.Path, Text: text, Named: true, Embedded: true, ContextOnly: script.ContextOnly, Context: c.context,
		Input: &verdict.Input{},
	}
	roots, err := document.Part{File: file.Path, Text: text, LinesBefore: linesBefore}.Parse()
	read := err != nil && isPlainlySpec("", text) && !strings.Contains(text, " <<")
	if err == nil {
		read, err = readDocuments(c.launchReaders, file, roots)
	}
	if read && !file.ContextOnly {
		c.files = append(c.files, file)
		script.Input.Format = cmp.Or(script.Input.Format, file.Input.Format)
		file.Fail(err)
	}
	return read
}

// notASpec says what a file is instead.
func notASpec(p *pending, file *format.File) error {
	switch {
	case p.kind == sourceFile:
		return file.NotASpec("this is "+p.language+", and sandvet does not read a program's source",
			"have it print its `docker run` arguments as a JSON list and check that, or run `sudo sandvet audit` "+
				"while its sandbox runs")
	case p.kind == commandFile:
		return file.NotASpec("this is "+p.language+", and no launch was seen in it", fixNameASpec)
	case p.kind == makeFile || p.kind == shellFile || p.kind == unitFile:
		return file.NotASpec("no command in it starts a container", fixNameASpec)
	case p.kind == tomlFile:
		return file.NotASpec("this is TOML, and neither runsc.toml nor containerd's config.toml", fixNameASpec)
	case strings.HasSuffix(p.Path, ".md"):
		return file.NotASpec("this is Markdown", "put the command or the manifest in a file of its own")
	case p.unparsed != nil && p.Named:
		return p.unparsed
	case p.hasComments:
		return file.NotASpec("this is JSON with comments, and no launch spec", fixNameASpec)
	case slices.ContainsFunc(p.roots, compose.LooksLikeValues):
		return file.NotASpec("this is not Compose: it may be the values of a Helm chart",
			"check what the chart makes of them: `helm template CHART --values FILE | sandvet check -`")
	case p.Named && len(p.roots) == 0:
		return file.NotASpec("the file is empty", "check the command that wrote it")
	default:
		return file.NotASpec("this is not a launch spec of any format that sandvet reads", fixNameASpec)
	}
}

const fixNameASpec = "give an OCI config.json, `docker inspect` output, a `docker run` line, a Compose file, " +
	"Kubernetes manifests, or a profile"
