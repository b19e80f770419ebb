// Package shell reads scripts and Makefiles into commands, as a shell would, and runs nothing. Start with Parse.
package shell

import (
	"errors"
	"path"
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Script is all that a script may run, whichever way its conditions go.
type Script struct {
	Commands []*Command
	// Assignments are in the order of writing. One may hold a command, or choose where commands go.
	Assignments []Assignment
}

// Command is one simple command.
type Command struct {
	Words []Word
	// Input is its here-document, if it has one.
	Input *Source
	// Output is the file that its standard output goes to, if any. Captured is true inside $(...).
	Output   string
	Captured bool
	// From and To are its neighbours in a pipeline.
	From, To *Command
}

// Assignment has one word, or those of an array.
type Assignment struct {
	Name  string
	Words []Word
}

// Program returns the name of what a word would start.
func (w Word) Program() string {
	name := strings.TrimSuffix(path.Base(w.Text), ".exe")
	// Such a prefix is "@", "sudo " or nothing, as in $(Q)docker.
	if _, rest, has := strings.Cut(name, "}"); has && strings.HasPrefix(name, "${") && rest != "" {
		return rest
	}
	return name
}

// Line joins words for a pattern to be tried on. It is never printed, since it may hold a secret.
func Line(words []Word) string {
	texts := make([]string, len(words))
	for i, each := range words {
		texts[i] = each.Text
	}
	return strings.Join(texts, " ")
}

// Parse reads a script. Its errors repeat nothing of the script.
func Parse(source Source) (*Script, error) {
	// The parser recurses with no limit of its own.
	if len(source.Text) > document.MaxCodeBytes {
		return nil, verdict.BadInput(source.Position(0), "the script is too large: the size limit is 256 KiB",
			"put the command in a file of its own")
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(source.Text), "")
	if err != nil {
		offset := 0
		if known, ok := errors.AsType[syntax.ParseError](err); ok {
			offset = int(known.Pos.Offset())
		}
		return nil, verdict.BadInput(source.Position(offset), "this is not a valid shell command",
			"check the quotes and brackets, and fill in any <placeholder>")
	}
	r := reader{expander: newExpander(source, file), commands: map[*syntax.Stmt]*Command{}}
	for node := range syntax.Preorder(file) {
		r.read(node)
	}
	for _, pipe := range r.pipes {
		from, to := r.commands[endOf(pipe.X, true)], r.commands[endOf(pipe.Y, false)]
		if from != nil && to != nil {
			from.To, to.From = to, from
		}
	}
	return &r.Script, nil
}

type reader struct {
	Script
	*expander
	commands map[*syntax.Stmt]*Command
	pipes    []*syntax.BinaryCmd
	// capturedUntil is the end of the last $(...) that was met.
	capturedUntil uint
}

func (r *reader) read(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.Stmt:
		r.readStatement(node)
	case *syntax.BinaryCmd:
		if isPipe(node) {
			r.pipes = append(r.pipes, node)
		}
	case *syntax.CmdSubst:
		r.capturedUntil = max(r.capturedUntil, node.End().Offset())
	case *syntax.Assign:
		if words := r.valueOf(node); node.Name != nil && len(words) > 0 {
			r.Assignments = append(r.Assignments, Assignment{node.Name.Value, words})
		}
	}
}

func isPipe(pair *syntax.BinaryCmd) bool { return pair.Op == syntax.Pipe || pair.Op == syntax.PipeAll }

// endOf returns the last or the first statement of a pipeline.
func endOf(statement *syntax.Stmt, last bool) *syntax.Stmt {
	for {
		pair, isPair := statement.Cmd.(*syntax.BinaryCmd)
		switch {
		case !isPair || !isPipe(pair):
			return statement
		case last:
			statement = pair.Y
		default:
			statement = pair.X
		}
	}
}

func (r *reader) readStatement(statement *syntax.Stmt) {
	at := statement.Pos().Offset()
	command := &Command{Captured: at < r.capturedUntil}
	if call, isCall := statement.Cmd.(*syntax.CallExpr); isCall {
		for _, argument := range call.Args {
			command.Words = append(command.Words, r.fields(argument, at)...)
		}
	}
	for _, redirect := range statement.Redirs {
		switch {
		case redirect.Hdoc != nil:
			command.Input = new(r.hereDocument(redirect, at))
		case redirect.Op == syntax.WordHdoc:
			b := builder{from: r.source}
			b.align(r.one(redirect.Word, at).Text, int(redirect.Word.Pos().Offset()))
			command.Input = new(b.source())
		case redirect.N == nil && (redirect.Op == syntax.RdrOut || redirect.Op == syntax.AppOut):
			command.Output = r.one(redirect.Word, at).Text
		}
	}
	if len(command.Words) > 0 || command.Input != nil {
		r.commands[statement], r.Commands = command, append(r.Commands, command)
	}
}

var (
	leadingTabs           = regexp.MustCompile(`(?m)^\t+`)
	escapedInHereDocument = regexp.MustCompile("\\\\[$`\\\\]")
)

// hereDocument returns the text that the command gets. An unknown expansion is kept by name.
func (r *reader) hereDocument(redirect *syntax.Redirect, at uint) Source {
	b := builder{from: r.source}
	for _, part := range redirect.Hdoc.Parts {
		start := int(part.Pos().Offset())
		if literal, is := part.(*syntax.Lit); is {
			b.align(literal.Value, start)
		} else if value := r.lookUp(part, at); value != nil {
			b.put(Line(value.words), start)
		} else {
			b.put(r.nameOf(part), start)
		}
	}
	text := b.source()
	if delimiter := redirect.Word.Lit(); delimiter != "" && !strings.Contains(delimiter, `\`) {
		text = text.Replace(escapedInHereDocument, func(escaped string) string { return escaped[1:] })
	}
	if redirect.Op == syntax.DashHdoc {
		text = text.Replace(leadingTabs, func(string) string { return "" })
	}
	return text
}
