package formats

import (
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// readWithMemory returns the memory limit in MiB and the notes of a project whose service has this mem_limit.
func readWithMemory(t *testing.T, limit string, files map[string]string) (int64, string) {
	t.Helper()
	t.Chdir(t.TempDir())
	testkit.Check(os.Mkdir("part", 0o755))
	testkit.Check(os.WriteFile("part/compose.yaml",
		[]byte(strings.Replace(goodCompose, "mem_limit: 768m", "mem_limit: "+limit, 1)), 0o600))
	testkit.Check(os.WriteFile("compose.yaml", []byte("include: [part/compose.yaml]"), 0o600))
	for name, text := range files {
		testkit.Check(os.WriteFile(name, []byte(text), 0o600))
	}
	found := Read(Request{Paths: []string{"compose.yaml"}})
	assert.Assert(t, is.Len(found.Workloads, 1), "%+v", found.Inputs[0].Problem)
	workload := found.Workloads[0]
	return *workload.Specs()[0].Resources().Memory.Limit >> 20, strings.Join(workload.Notes, " ")
}

func TestAReportSaysWhenADefaultWasUsed(t *testing.T) {
	t.Setenv("GIVEN", "512m")
	t.Setenv("EMPTY", "")
	const note = "their defaults were used: "
	for limit, name := range map[string]string{
		"${ABSENT:-768m}": "ABSENT", "${absent-768m}": "absent", "${EMPTY:-768m}": "EMPTY",
	} {
		memory, notes := readWithMemory(t, limit, nil)
		assert.Check(t, memory == 768 && strings.Contains(notes, note+name+"."), "%s: %s", limit, notes)
	}
	_, notes := readWithMemory(t, "${OWN}", map[string]string{".env": "OWN=${ABSENT:-768m}"})
	assert.Check(t, is.Contains(notes, note+"ABSENT."))
	memory, notes := readWithMemory(t, "${GIVEN:-768m}", nil)
	assert.Check(t, memory == 512 && !strings.Contains(notes, note), notes)
}

func TestAnIncludedProjectsVariablesSeeTheEnvironment(t *testing.T) {
	t.Setenv("BIG", "8g")
	for _, files := range []map[string]string{
		{"part/.env": "MEM=${BIG:-768m}"},
		{"part/.env": "MEM=${OUTER:-768m}", ".env": "OUTER=8g"},
		{"other": "MEM=${BIG:-768m}", "compose.yaml": "include: [{path: part/compose.yaml, env_file: other}]"},
	} {
		memory, _ := readWithMemory(t, "${MEM}", files)
		assert.Check(t, is.Equal(memory, int64(8192)), files)
	}
}
