package shell

import (
	"math"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
)

// expander knows the variables whose value is certain: those that are set once, on every path to their use. Any other
// could come from the caller's environment, and stays unknown.
type expander struct {
	source Source
	// writes counts all that can set each name, and values has the plain assignments among that.
	writes map[string]int
	values map[string]*value
	// holdsFlags has the names that any assignment gives a flag after another word.
	holdsFlags map[string]bool
	// anyWrite is the offset of the last command that can set any variable, such as `source`.
	anyWrite uint
	// loopsEnd and functionsEnd are the ends of the last loop or function that was met.
	loopsEnd, functionsEnd uint
	changesSplitting       bool
	// filledIn counts the bytes that variables have added. Past a limit they are unknown.
	filledIn int
}

type value struct {
	assignment *syntax.Assign
	// It has been set by the time that a command between these two offsets runs.
	from, until uint
	// words is filled in at the first use.
	words   []Word
	isArray bool
}

func newExpander(source Source, file *syntax.File) *expander {
	e := &expander{
		source: source, writes: map[string]int{}, values: map[string]*value{}, holdsFlags: map[string]bool{},
	}
	for node := range syntax.Preorder(file) {
		e.countWrites(node)
		for _, list := range listsIn(node) {
			for _, statement := range list {
				e.addAssignments(statement, list[len(list)-1].End().Offset())
			}
		}
	}
	return e
}

// listsIn returns the statements that run one after another, so that each has run before the next.
func listsIn(node syntax.Node) [][]*syntax.Stmt {
	switch node := node.(type) {
	case *syntax.File:
		return [][]*syntax.Stmt{node.Stmts}
	case *syntax.Block:
		return [][]*syntax.Stmt{node.Stmts}
	case *syntax.Subshell:
		return [][]*syntax.Stmt{node.Stmts}
	case *syntax.IfClause:
		return [][]*syntax.Stmt{node.Then}
	case *syntax.ForClause:
		return [][]*syntax.Stmt{node.Do}
	case *syntax.WhileClause:
		return [][]*syntax.Stmt{node.Do}
	case *syntax.CaseItem:
		return [][]*syntax.Stmt{node.Stmts}
	default:
		return nil
	}
}

func (e *expander) addAssignments(statement *syntax.Stmt, until uint) {
	var assignments []*syntax.Assign
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		if len(command.Args) == 0 {
			assignments = command.Assigns
		}
	case *syntax.DeclClause:
		if !slices.ContainsFunc(command.Args, changesValues) {
			assignments = command.Args
		}
	}
	for _, each := range assignments {
		if each.Name != nil && !each.Naked && !each.Append && each.Index == nil && !statement.Background {
			e.values[each.Name.Value] = &value{assignment: each, from: statement.End().Offset(), until: until}
		}
	}
}

// changesValues matches an argument of `declare` such as -n or -u, and one that is itself a variable.
func changesValues(argument *syntax.Assign) bool {
	return argument.Name == nil &&
		(argument.Value == nil || argument.Value.Lit() == "" || strings.Trim(argument.Value.Lit(), "-rxag") != "")
}

func (e *expander) countWrites(node syntax.Node) {
	switch node := node.(type) {
	case *syntax.Assign:
		if node.Name != nil && !node.Naked {
			e.writes[node.Name.Value]++
			e.holdsFlags[node.Name.Value] = e.holdsFlags[node.Name.Value] ||
				isLiteral(node.Value) && e.hasFlags(node.Value)
		}
	case *syntax.DeclClause:
		e.countDeclaration(node)
	case *syntax.CallExpr:
		e.countCommand(node)
	case *syntax.WordIter:
		e.writes[node.Name.Value]++
	case *syntax.ParamExp:
		if node.Param != nil && node.Exp != nil &&
			(node.Exp.Op == syntax.AssignUnset || node.Exp.Op == syntax.AssignUnsetOrNull) {
			e.writes[node.Param.Value]++
		}
	case *syntax.BinaryArithm:
		e.countOperand(node.X)
	case *syntax.UnaryArithm:
		e.countOperand(node.X)
	case *syntax.FuncDecl:
		e.functionsEnd = max(e.functionsEnd, node.End().Offset())
	case *syntax.ForClause, *syntax.WhileClause:
		e.loopsEnd = max(e.loopsEnd, node.End().Offset())
	}
}

// isLiteral is false for a word with a command in it, whose flags are its own.
func isLiteral(word *syntax.Word) bool {
	if word == nil {
		return false
	}
	for node := range syntax.Preorder(word) {
		if _, is := node.(*syntax.CmdSubst); is {
			return false
		}
	}
	return true
}

// countOperand takes any sum for an assignment, which at worst leaves a number unknown.
func (e *expander) countOperand(operand syntax.ArithmExpr) {
	if word, is := operand.(*syntax.Word); is {
		e.writes[word.Lit()]++
	}
}

func (e *expander) countDeclaration(declaration *syntax.DeclClause) {
	keepsValue := declaration.Variant.Value == "export" || declaration.Variant.Value == "readonly"
	for _, each := range declaration.Args {
		switch {
		case each.Name != nil:
			if each.Naked && !keepsValue {
				e.writes[each.Name.Value]++
			}
			e.changesSplitting = e.changesSplitting || each.Name.Value == "IFS"
		case each.Value == nil || each.Value.Lit() == "":
			e.writesAny(declaration)
		case strings.Contains(each.Value.Lit(), "n"): // one name now stands for another
			e.anyWrite = math.MaxUint
		}
	}
}

var setsByName = strings.Fields("read readarray mapfile getopts unset")

func (e *expander) countCommand(call *syntax.CallExpr) {
	arguments := call.Args
	for len(arguments) > 1 && (arguments[0].Lit() == "command" || arguments[0].Lit() == "builtin") {
		arguments = arguments[1:]
	}
	if len(arguments) == 0 {
		isIFS := func(each *syntax.Assign) bool { return each.Name != nil && each.Name.Value == "IFS" }
		e.changesSplitting = e.changesSplitting || slices.ContainsFunc(call.Assigns, isIFS)
		return
	}
	var names []*syntax.Word
	switch program := arguments[0].Lit(); {
	case program == "source" || program == "." || program == "eval":
		e.writesAny(call)
	case program == "trap" && len(arguments) > 1 && arguments[len(arguments)-1].Lit() == "DEBUG":
		e.anyWrite = math.MaxUint
	case program == "printf" && len(arguments) > 2 && arguments[1].Lit() == "-v":
		names = arguments[2:3]
	case slices.Contains(setsByName, program):
		names = arguments[1:]
	}
	for _, word := range names {
		name, _, _ := strings.Cut(e.one(word, 0).Text, "[")
		e.writes[name]++
		if strings.HasPrefix(name, "$") && name != "${...}" {
			e.writesAny(call)
		}
	}
}

// writesAny notes such a command. In a function or a loop it can run at any time.
func (e *expander) writesAny(command syntax.Node) {
	at := command.Pos().Offset()
	if at < max(e.functionsEnd, e.loopsEnd) {
		at = math.MaxUint
	}
	e.anyWrite = max(e.anyWrite, at)
}

// lookUp returns the value of a plain $NAME or ${NAME[@]} for the command at an offset, or nil if that is not certain.
func (e *expander) lookUp(part syntax.WordPart, at uint) *value {
	parameter, is := part.(*syntax.ParamExp)
	if !is || parameter.Param == nil || !isPlain(parameter) {
		return nil
	}
	name := parameter.Param.Value
	known := e.values[name]
	// A credential stays a variable, so that it is neither printed nor taken for an ordinary setting.
	if known == nil || e.writes[name] != 1 || at < known.from || at > known.until ||
		control.LooksLikeCredential(name) || e.anyWrite >= known.from {
		return nil
	}
	if known.words == nil {
		known.words, known.isArray = e.valueOf(known.assignment), known.assignment.Array != nil
	}
	e.filledIn += len(Line(known.words)) + len(known.words)
	// With nothing known at its start, the variable's own name says more than its value.
	startsUnknown := !known.isArray && known.words[0].Expands && strings.HasPrefix(known.words[0].Text, "$")
	if known.isArray != isEveryElement(parameter) || startsUnknown || e.filledIn > document.MaxBytes {
		return nil
	}
	return known
}

func isPlain(p *syntax.ParamExp) bool {
	return !p.Excl && !p.Length && !p.Width && p.Slice == nil && p.Repl == nil && p.Names == 0 && p.Exp == nil &&
		(p.Index == nil || isEveryElement(p))
}

func (e *expander) valueOf(assignment *syntax.Assign) (words []Word) {
	at := assignment.Pos().Offset()
	switch {
	case assignment.Value != nil:
		return []Word{e.one(assignment.Value, at)}
	case assignment.Array == nil:
		return []Word{{Position: e.source.Position(int(at))}}
	}
	for _, element := range assignment.Array.Elems {
		if element.Index != nil || element.Value == nil { // it may replace another
			return []Word{{Text: "${ARGS[@]}", Expands: true, Position: e.source.Position(int(at))}}
		}
		words = append(words, e.fields(element.Value, at)...)
	}
	return words
}
