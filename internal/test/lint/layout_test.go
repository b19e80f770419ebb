package lint

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

const root = "../../.."

func read(path string) string { return string(testkit.Must(os.ReadFile(path))) }

// layers returns the folders in the architecture page's table, in its order.
func layers() (names []string) {
	_, table, _ := strings.Cut(read(root+"/docs/architecture.md"), "## Layout")
	table, _, _ = strings.Cut(table, "\n## ")
	for _, row := range regexp.MustCompile("(?m)^\\| `(\\w+)` \\|").FindAllStringSubmatch(table, -1) {
		names = append(names, row[1])
	}
	return names
}

func TestThePageListsEveryFolder(t *testing.T) {
	folders := []string{"fixtures"}
	for _, entry := range testkit.Must(os.ReadDir(root + "/internal")) {
		folders = append(folders, entry.Name())
	}
	assert.DeepEqual(t, slices.Sorted(slices.Values(layers())), slices.Sorted(slices.Values(folders)))
}

func TestDepguardHasThePagesOrder(t *testing.T) {
	config := testkit.Must(document.Read("config", strings.NewReader(read(root+"/.golangci.yml"))))
	order := layers()
	for i, layer := range order[:slices.Index(order, "command")] {
		allowed := config.Get("linters", "settings", "depguard", "rules", layer, "allow")
		assert.Assert(t, allowed.IsSet(), "depguard has no rule for %s", layer)
		for _, each := range allowed.Items {
			folder := regexp.MustCompile(`sandvet/sandvet/(?:internal/)?(\w+)`).FindStringSubmatch(each.Text)[1]
			assert.Check(t, is.Contains(order[:i+1], folder), "%s may import it", layer)
		}
	}
}
