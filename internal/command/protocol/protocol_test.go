package protocol

import (
	"bytes"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

func connection(request string, archive []byte) []byte {
	var sent bytes.Buffer
	sender := &Sender{To: &sent}
	testkit.Check(sender.SendAll(Asking, strings.NewReader(request)))
	testkit.Check(sender.SendAll(Inputs, bytes.NewReader(archive)))
	return sent.Bytes()
}

func TestVersionOneIsTheseBytes(t *testing.T) {
	request, err := ReadRequest(strings.NewReader("Q\x00\x00\x00\x1f" + `{"schema":"sandvet.request/v1",` +
		"Q\x00\x00\x00\x46" + `"class":"c","tool":"t","command":["x"],"inputs":true,"artifacts":true}` +
		"Q\x00\x00\x00\x00"))
	assert.NilError(t, err)
	assert.DeepEqual(t, request,
		Request{Schema: Schema, Class: "c", Tool: new("t"), Command: []string{"x"}, Inputs: true, Artifacts: true})
}

func TestAConnectionThatIsCutIsNeverAWholeStream(t *testing.T) {
	var sent bytes.Buffer
	content := strings.Repeat("x", LargestFrame+10)
	assert.NilError(t, (&Sender{To: &sent}).SendAll(Inputs, strings.NewReader(content)))
	for _, length := range []int{0, 3, 5, 100, LargestFrame + 5, sent.Len() - 5, sent.Len() - 1} {
		_, err := io.ReadAll(Stream(bytes.NewReader(sent.Bytes()[:length]), Inputs))
		assert.Check(t, is.ErrorIs(err, ErrCut), length)
	}
	assert.Check(t, string(testkit.Must(io.ReadAll(Stream(&sent, Inputs)))) == content)
}

// FuzzRequest reads all that a server does before a launch.
func FuzzRequest(f *testing.F) {
	var archive bytes.Buffer
	testkit.Check(filetree.ToTar(&archive)(func(put filetree.Sink) error {
		for _, entry := range []filetree.Entry{{Name: "a", Size: 1}, {Name: strings.Repeat("é", 90)}, {Name: "../b"}} {
			testkit.Check(put(entry, strings.NewReader("x")))
		}
		return nil
	}))
	f.Add(connection(`{"schema": "sandvet.request/v1", "class": "c", "command": ["x"]}`, archive.Bytes()))
	f.Add(connection(`{"schema": "sandvet.request/v1", "never-print-me": 1}`, nil))
	f.Add([]byte("Q\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		from := bytes.NewReader(sent)
		request, err := ReadRequest(from)
		if err != nil {
			assert.Check(t, !strings.Contains(err.Error(), "never-print-me"))
			return
		}
		assert.Equal(t, request.Schema, Schema)
		_ = filetree.FromTar(Stream(from, Inputs))(func(entry filetree.Entry, _ io.Reader) error { // any may fail
			assert.Check(t, filepath.IsLocal(entry.Name) && filepath.Clean(entry.Name) == entry.Name && entry.Size >= 0)
			return nil
		})
	})
}
