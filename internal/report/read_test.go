package report_test

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func TestTheQuickReaderTakesOnlyWhatLoadReadsAlike(t *testing.T) {
	for _, path := range []string{"testdata/report.json", "../test/e2e/testdata/released/launcher/report.json"} {
		text := string(testkit.Must(os.ReadFile(path)))
		assert.Check(t, reflect.DeepEqual(report.ReadAsWritten([]byte(text)), testkit.Must(report.Load(path))), path)
		for _, edit := range [][2]string{
			{`"verdict":`, `"verdict": "no-effect", "verdict":`}, {`"verdict":`, `"Verdict": "no-effect", "verdict":`},
			{`"files": {`, `"files": {"a": "1", "a": "2",`}, {`"policy":`, `"later": 1, "policy":`},
			{`report/v1`, `report/v2`}, {`"schema":`, `"status": "admitted", "schema":`}, {"\n}\n", "\n}\n{}"},
		} {
			edited := strings.Replace(text, edit[0], edit[1], 1)
			assert.Check(t, edited != text && report.ReadAsWritten([]byte(edited)) == nil, edit[1])
		}
	}
}
