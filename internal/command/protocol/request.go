package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Schema names the version of the whole protocol.
const Schema = "sandvet.request/v1"

// largestRequest bounds a Request's JSON.
const largestRequest = spec.MiB

// Request is all that a caller can choose.
type Request struct {
	Schema  string   `json:"schema"`
	Class   string   `json:"class"`
	Tool    *string  `json:"tool,omitempty"`
	Command []string `json:"command"`
	// Inputs says that an archive follows, and Artifacts asks for one back.
	Inputs    bool `json:"inputs,omitempty"`
	Artifacts bool `json:"artifacts,omitempty"`
}

// ReadRequest reads the start of a connection. Its errors repeat nothing that was sent, which could be a prompt.
func ReadRequest(from io.Reader) (Request, error) {
	data, err := io.ReadAll(io.LimitReader(Stream(from, Asking), int64(largestRequest)+1))
	if err != nil {
		return Request{}, err
	}
	if len(data) > int(largestRequest) {
		return Request{}, verdict.BadUsage(fmt.Sprintf("the command is over %s long", largestRequest),
			"pass long text on standard input, or in --in")
	}
	const fix = "use the `sandvet run` of the server's own release"
	var version struct{ Schema string }
	if err := json.Unmarshal(data, &version); err != nil || version.Schema != Schema {
		return Request{}, verdict.BadUsage("the request is not "+Schema+", which this server speaks", fix)
	}
	// encoding/json would put another character in place of a byte or an escape that is not Unicode.
	if !jsontext.Value(data).IsValid() {
		return Request{}, verdict.BadUsage("the request has text that is not UTF-8, or a field twice",
			"pass other bytes on standard input, or in the inputs")
	}
	// A field that was passed over could be one that was meant to narrow the task.
	var request Request
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil {
		return Request{}, verdict.BadUsage("the request has a field that "+Schema+" lacks, or of another type", fix)
	}
	return request, nil
}
