package lint

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// anchorsOf names each heading as GitHub does.
func anchorsOf(page string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(read(page), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestEveryLinkLeadsSomewhereAndEveryPageIsListed(t *testing.T) {
	pages := testkit.Must(filepath.Glob(root + "/docs/*.md"))
	for _, page := range pages {
		assert.Check(t, strings.Contains(read(root+"/README.md"), "(docs/"+filepath.Base(page)+")"), page)
	}
	links := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range append(pages, root+"/README.md") {
		for _, link := range links.FindAllStringSubmatch(read(page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			if assert.Check(t, err, page) && link[2] != "" {
				assert.Check(t, is.Contains(anchorsOf(target), link[2]), page)
			}
		}
	}
}
