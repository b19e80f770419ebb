package document

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/verdict"
)

// The limits on one file, whoever reads it. maxNodes also stops a few lines of aliases from standing for billions.
const (
	MaxBytes = 8 << 20
	MaxDepth = 100
	maxNodes = 500_000
	// MaxCodeBytes is for scripts, TOML and files of variables, whose readers take much longer for each byte.
	MaxCodeBytes = 256 << 10
)

// NestedTooDeeply is the error for what is past MaxDepth.
func NestedTooDeeply(at verdict.Position) error {
	return verdict.BadInput(at, fmt.Sprintf("the nesting is past the limit of %d levels", MaxDepth),
		"check that it is the right file")
}

func tooManyValues(at verdict.Position) error {
	return verdict.BadInput(at,
		fmt.Sprintf("the file holds or expands to over %d values, the limit", maxNodes),
		"check that it is the right file; split it, or nest fewer aliases")
}

// CheckCodeSize holds a text to MaxCodeBytes. kind says what it is.
func CheckCodeSize(file, text, kind string) error {
	if len(text) <= MaxCodeBytes {
		return nil
	}
	return verdict.BadInput(verdict.Position{File: file},
		fmt.Sprintf("the file is too large: the size limit for %s is %d KiB", kind, MaxCodeBytes>>10),
		"check that it is the right one, or split it")
}

// CheckValues refuses YAML or JSON that plainly has too many values. Parsers build all of them before any can be
// counted, at up to a kilobyte each, and have no way to be stopped. So this counts the marks that stand between values.
func CheckValues(file, text string) error {
	if len(text) <= maxNodes {
		return nil
	}
	// The count below can be misled. No real file has even its text this full of marks.
	if all := strings.Count(text, ",") + strings.Count(text, "[") + strings.Count(text, "{") +
		strings.Count(text, "\n"); all > 3*maxNodes {
		return tooManyValues(verdict.Position{File: file})
	}
	c := markCounter{textDeeperThan: -1}
	line := 0
	for next := range strings.Lines(text) {
		line++
		c.addLine(next)
		if c.marks > maxNodes {
			return tooManyValues(verdict.Position{File: file, Line: line, Column: 1})
		}
	}
	return nil
}

// markCounter knows just enough YAML to pass over text, in which a mark means nothing.
type markCounter struct {
	marks, brackets int
	// quote is the one that is open, if any.
	quote byte
	// textDeeperThan is the column of the key or the dash that has a block of text, or -1.
	textDeeperThan int
}

var startsText = regexp.MustCompile(`^[|>][-+\d]*\s*(#.*\s*)?$`)

func (c *markCounter) addLine(line string) {
	indent := len(line) - len(strings.TrimLeft(line, " "))
	if c.textDeeperThan < 0 || indent <= c.textDeeperThan && strings.TrimSpace(line) != "" {
		c.textDeeperThan = -1
		c.addMarks(line, indent)
	}
}

func (c *markCounter) addMarks(line string, indent int) {
	isSpace := func(i int) bool { return i < 0 || i >= len(line) || line[i] <= ' ' }
	owner, valueStart := indent-1, indent
	if strings.HasPrefix(line, "---") && isSpace(3) {
		indent = 3
	}
	// A quote or a bracket is one only where a value starts.
	for i, atStart := indent, true; i < len(line); i++ {
		switch char := line[i]; {
		case c.quote != 0:
			i += c.inQuote(char)
		case isSpace(i):
		case char == '#' && isSpace(i-1):
			return
		case c.isMark(char, atStart, isSpace(i+1)):
			owner, atStart = valueStart, true
			valueStart = len(line) - len(strings.TrimLeft(line[i+1:], " "))
		case atStart && strings.IndexByte(`"'`, char) >= 0:
			c.quote = char
		case atStart && strings.IndexByte("&!", char) >= 0:
			for !isSpace(i + 1) {
				i++
			}
		case atStart && c.brackets == 0 && startsText.MatchString(line[i:]):
			c.textDeeperThan = max(owner, 0)
			return
		default:
			atStart = false
		}
	}
}

// inQuote returns how many more bytes belong to this one.
func (c *markCounter) inQuote(char byte) int {
	if char == '\\' && c.quote == '"' {
		return 1
	} else if char == c.quote {
		c.quote = 0
	}
	return 0
}

// isMark counts a byte that is one.
func (c *markCounter) isMark(char byte, atStart, beforeSpace bool) bool {
	inBrackets := c.brackets > 0
	switch char {
	case '[', '{':
		if !atStart && !inBrackets {
			return false
		}
		c.brackets++
	case ']', '}':
		c.brackets = max(c.brackets-1, 0)
		return false
	case ',':
		if !inBrackets {
			return false
		}
	case ':':
		if !beforeSpace && (!inBrackets || !atStart) {
			return false
		}
	case '-', '?':
		if !atStart || !beforeSpace {
			return false
		}
	default:
		return false
	}
	c.marks++
	return true
}
