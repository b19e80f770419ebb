package attest

import (
	"context"
	"encoding/json"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/spec"
)

// A mark is what a statement and the report that it is about have in common. A report is signed if one of its Marks is
// the SignedMark of an envelope.

// IsEnvelope reports whether a document claims to be a signed statement.
func IsEnvelope(root *document.Node) bool { return root.Get("payloadType").String() == payloadType }

// SignedMark returns the mark of the report that an envelope is about, if the key signed it.
func SignedMark(ctx context.Context, path string, key *Key) (string, error) {
	s, err := open(ctx, path, key)
	if err != nil {
		return "", err
	}
	if digest := s.Predicate.Configuration[0].Annotations.Report; digest != "" {
		return digest, nil
	}
	return digestOf(s), nil
}

// Marks takes a report both as it was written and as it was decoded.
//
// The first release put no digest of the report in its statements. For its reports, which record no revision, the mark
// is the whole statement that it would have made of them.
func Marks(written any, read *report.Report) []string {
	marks := []string{digestOf(written)}
	if read.Revision == 0 {
		marks = append(marks, digestOf(statementOf(read)))
	}
	return marks
}

// digestOf does not depend on layout or on the order of keys, and covers fields that this release does not know.
func digestOf(value any) string {
	var plain any
	data, _ := json.Marshal(value)   // it is, or was read from, JSON
	_ = json.Unmarshal(data, &plain) // likewise
	return spec.DigestOfJSON(plain)
}
