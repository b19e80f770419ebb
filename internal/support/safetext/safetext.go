// Package safetext keeps other people's text from acting on a terminal, a workflow log or a Markdown page.
package safetext

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line returns text as one printable line. Line breaks, escape codes and direction overrides are spelled out, and
// so are the two things that a GitHub runner obeys: "##[" anywhere, and "::" at the start.
func Line(text string) string {
	var line strings.Builder
	for len(text) > 0 {
		char, size := utf8.DecodeRuneInString(text)
		switch {
		case char == utf8.RuneError && size == 1:
			fmt.Fprintf(&line, `\x%02x`, text[0])
		case unicode.IsPrint(char):
			line.WriteRune(char)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRune(char), "'"))
		}
		text = text[size:]
	}
	safe := strings.ReplaceAll(line.String(), "##[", `##\[`)
	if strings.HasPrefix(strings.TrimLeft(safe, " "), "::") {
		safe = strings.Replace(safe, "::", `\::`, 1)
	}
	return safe
}

var withinLine = regexp.MustCompile(`[^\t\r\n\x{feff}]+|\r[^\n]`)

// Lines is for a diff. Tabs, line endings and a byte-order mark stay, so that the diff of an ordinary file still
// applies.
func Lines(text string) string { return withinLine.ReplaceAllStringFunc(text, Line) }

// Markdown returns text that renders as itself, also inside a table cell.
func Markdown(text string) string {
	var escaped strings.Builder
	for _, char := range Line(text) {
		// A colon, an at sign and a dot after "www" would each start an automatic link.
		if strings.ContainsRune("\\`*_[]<>|~&#!$:@", char) ||
			char == '.' && strings.HasSuffix(strings.ToLower(escaped.String()), "www") {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(char)
	}
	return escaped.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// ShellWord returns text as one word of a POSIX shell.
func ShellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// ShellWords returns a command line that a POSIX shell splits into these words.
func ShellWords(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = ShellWord(word)
	}
	return strings.Join(quoted, " ")
}

// Redact takes private values out of text. The shortest are left: they are no secret, and replacing every "1" would
// leave nothing to read.
func Redact(text string, private []string) string {
	const shortest = 5
	var pieces []string
	for _, value := range private {
		// Tracebacks quote a script one line at a time.
		for line := range strings.Lines(value) {
			line = strings.TrimSpace(line)
			if len(line) >= shortest {
				pieces = append(pieces, line)
			}
		}
	}
	slices.SortFunc(pieces, func(a, b string) int { return len(b) - len(a) })
	for _, piece := range pieces {
		text = strings.ReplaceAll(text, piece, "[redacted]")
	}
	return text
}

// Shorten cuts text to at most limit characters, and shows that it did.
func Shorten(text string, limit int) string {
	chars := []rune(text)
	if len(chars) <= limit {
		return text
	}
	return string(chars[:limit-3]) + "..."
}

// Count returns a number with its noun, such as "1 link" or "2 links".
func Count(number int, noun string) string {
	if number == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(number) + " " + noun + "s"
}

// Unique removes each text that is a repeat, and keeps the order of the rest. It changes the slice.
func Unique(texts []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(texts, func(text string) bool {
		isRepeat := seen[text]
		seen[text] = true
		return isRepeat
	})
}

// FirstFew lists at most that many items and counts the rest, such as "a, b and 3 more".
func FirstFew(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

// Prefix starts each line that Say prints.
const Prefix = "sandvet: "

// Say tells the user one line, on standard error.
func Say(line string) { fmt.Fprintln(os.Stderr, Prefix+Line(line)) }
