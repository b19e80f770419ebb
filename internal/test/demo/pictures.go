package main

import (
	"fmt"
	"html"
	"regexp"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
)

// The colours are GitHub's. Each picture has a white ground of its own, so that it reads in the dark theme too.
const ink, grey, line, green, red = "#1f2328", "#59636e", "#d1d9e0", "#1a7f37", "#cf222e"

type picture struct{ strings.Builder }

func (p *picture) box(x, y, width, height int, stroke string) {
	fmt.Fprintf(p, `<rect x="%d" y="%d" width="%d" height="%d" stroke="%s" fill="none"/>`+"\n",
		x, y, width, height, stroke)
}

func (p *picture) text(x, y, size int, colour string, bold bool, text string) {
	weight := map[bool]string{true: ` font-weight="bold"`}[bold]
	fmt.Fprintf(p, `<text x="%d" y="%d" font-size="%d" fill="%s"%s>%s</text>`+"\n",
		x, y, size, colour, weight, html.EscapeString(text))
}

func (p *picture) svg(width, height int) []byte {
	return fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" `+
		`viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif">`+"\n"+
		`<rect width="100%%" height="100%%" fill="white"/>`+"\n%[3]s</svg>\n", width, height, p.String())
}

func drawFlow() []byte {
	const width, gap, top, height = 160, 26, 12, 84
	var p picture
	for i, step := range [][]string{
		{"A class", "The sandbox that you", "want, in sandvet.yaml"},
		{fmt.Sprint(len(control.All), " controls"), "Is it safe", "on paper?"},
		{"Mutations", "Do the controls catch", "each hostile edit?"},
		{"Fixtures", "Is each attack denied", "on this host?"},
		{"admitted", "Tasks of the class", "may be launched here"},
	} {
		x, colour := 12+i*(width+gap), ink
		if step[0] == "admitted" {
			colour = green
		}
		p.box(x, top, width, height, colour)
		p.text(x+12, top+26, 16, colour, true, step[0])
		p.text(x+12, top+50, 13, grey, false, step[1])
		p.text(x+12, top+68, 13, grey, false, step[2])
		if i > 0 {
			fmt.Fprintf(&p, `<path d="M%d %d h%d m-6 -5 l6 5 l-6 5" stroke="%s" fill="none"/>`+"\n",
				x-gap, top+height/2, gap-2, ink)
		}
		if 0 < i && i < 4 {
			fmt.Fprintf(&p, `<path d="M%d %d v26 m-5 -6 l5 6 l5 -6" stroke="%s" fill="none"/>`+"\n",
				x+width/4, top+height, red)
			p.text(x+width/4+10, top+height+17, 12, red, false, "no, or not shown")
		}
	}
	p.box(12+width+gap, top+height+28, 3*width+2*gap, 34, red)
	p.text(24+width+gap, top+height+50, 14, red, true, "not-admitted: the workflow fails, and no task is launched")
	return p.svg(24+5*width+4*gap, 170)
}

var markup = regexp.MustCompile(`\*\*|\\(.)`)

// drawSummary draws the start of a step summary, up to its first table of failures.
func drawSummary(markdown string) []byte {
	const margin, width = 16, 720
	var p picture
	y := margin
	start, _, _ := strings.Cut(markdown, "\n### ")
	for text := range strings.Lines(start) {
		text = strings.TrimSpace(text)
		plain := markup.ReplaceAllString(strings.TrimLeft(text, "#- "), "$1")
		switch {
		case strings.HasPrefix(text, "## "):
			p.text(margin, y+20, 20, ink, true, plain)
			y += 30
		case strings.HasPrefix(text, "- "):
			p.text(margin, y+16, 13, ink, false, "• "+plain)
			y += 22
		case text == "":
			y += 6
		case !strings.HasPrefix(text, "| ---"):
			for i, cell := range strings.Split(text[2:len(text)-2], " | ") {
				p.box(margin+200*i, y, 200, 20, line)
				p.text(margin+200*i+6, y+14, 12, ink, strings.HasPrefix(cell, "**"),
					markup.ReplaceAllString(cell, "$1"))
			}
			y += 20
		}
	}
	return p.svg(width, y+margin)
}
