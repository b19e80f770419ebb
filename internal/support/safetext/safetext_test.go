package safetext

import (
	"strings"
	"testing"
	"unicode"

	"gotest.tools/v3/assert"
	"pgregory.net/rapid"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"plain é text":       "plain é text",
		"a\r\nb":             `a\r\nb`,
		"\x1b[2J\xff\u202e":  `\x1b[2J\xff\u202e`,
		"  ::error::x":       `  \::error::x`,
		"x ##[error] ###[y]": `x ##\[error] ###\[y]`,
	} {
		assert.Equal(t, Line(text), want)
	}
}

func TestNoTextBecomesACommand(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		pieces := rapid.SliceOf(rapid.SampledFrom([]string{
			":", "::", "#", "##", "[", " ", "\t", "\r", "\n", "\u00a0", "\u2028", "\xff", "a",
		}))
		line := Line(strings.Join(pieces.Draw(t, "pieces"), ""))
		assert.Assert(t, !strings.HasPrefix(strings.TrimSpace(line), "::") && !strings.Contains(line, "##["), line)
		assert.Assert(t, !strings.ContainsFunc(line, func(char rune) bool { return !unicode.IsPrint(char) }), line)
	})
}

func TestMarkdown(t *testing.T) {
	assert.Equal(t, Markdown("a|b <img> [x](http://y) www.z @me\n# h"),
		`a\|b \<img\> \[x\](http\://y) www\.z \@me\\n\# h`)
}
