// Package markdown writes a step summary that stays inside GitHub's limit, and in which users' text stays text.
package markdown

import (
	"fmt"
	"strings"

	"github.com/sandvet/sandvet/internal/support/safetext"
)

// limit is under the 1 MiB above which GitHub drops a step summary whole.
const limit = 900 << 10

// Page stops taking lines when it is full, and counts those that it left out.
type Page struct {
	text    strings.Builder
	leftOut int
}

// Printf adds a line. It escapes every argument: only the format is Markdown.
func (p *Page) Printf(format string, args ...any) {
	for i, arg := range args {
		args[i] = safetext.Markdown(safetext.Shorten(fmt.Sprint(arg), 2000))
	}
	p.add(fmt.Sprintf(format+"\n", args...))
}

// Cell is one of a table's. Its text is escaped.
type Cell struct {
	Text string
	Bold bool
}

// Table adds one whose first row is its head.
func (p *Page) Table(rows [][]Cell) {
	for i, row := range rows {
		line := "|"
		for _, cell := range row {
			text := safetext.Markdown(safetext.Shorten(cell.Text, 200))
			if cell.Bold {
				text = "**" + text + "**"
			}
			line += " " + text + " |"
		}
		if i == 0 {
			line += "\n|" + strings.Repeat(" --- |", len(row))
		}
		p.add(line + "\n")
	}
	p.add("\n")
}

// Fold adds all that fill writes, or none of it: a fold that was left open would hide the rest of the page.
// GitHub reads no Markdown in a title, so a title keeps only plain characters.
func (p *Page) Fold(title string, fill func(inside *Page)) {
	var inside Page
	fill(&inside)
	title = strings.Map(func(char rune) rune {
		if char < ' ' || char > '~' || strings.ContainsRune("<>&[]#@", char) {
			return '?'
		}
		return char
	}, title)
	p.add(fmt.Sprintf("\n<details><summary>%s</summary>\n\n%s\n</details>\n", title, inside.String()))
}

func (p *Page) add(text string) {
	if p.leftOut == 0 && p.text.Len()+len(text) <= limit {
		p.text.WriteString(text)
	} else {
		p.leftOut += strings.Count(text, "\n")
	}
}

func (p *Page) String() string {
	if p.leftOut > 0 {
		return fmt.Sprintf("%s\n%d more lines did not fit; the JSON report has everything.\n", p.text.String(),
			p.leftOut)
	}
	return p.text.String()
}
