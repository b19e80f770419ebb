package attest

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// FileName is what an envelope is called, unless the user says otherwise.
const FileName = "report.intoto.json"

const payloadType = "application/vnd.in-toto+json"

// Clear removes an earlier envelope, and checks that a new one can be written. It replaces no other kind of file: the
// name may be that of the key, by mistake.
func Clear(path string) error {
	info, err := os.Lstat(path)
	if err == nil && (!info.Mode().IsRegular() || info.Size() > 0) && !holdsEnvelope(path, info) {
		return verdict.BadInput(verdict.Position{File: path}, "this is there already, and is not a signed statement",
			"name another file")
	}
	if err := errors.Join(atomicfile.Write(path, nil, 0o644), os.Remove(path)); err != nil {
		return verdict.BadInput(verdict.Position{File: path}, "the signed statement cannot be written here",
			"name a file in a folder that can be written")
	}
	return nil
}

func holdsEnvelope(path string, info fs.FileInfo) bool {
	if !info.Mode().IsRegular() {
		return false
	}
	text, _ := document.ReadTextFileUpTo(report.MaxBytes, path, "") // what cannot be read is no envelope
	root, err := report.Parse(path, text)
	return err == nil && IsEnvelope(root)
}

// Sign writes the envelope. A failure is signed too, as FAILED.
func Sign(ctx context.Context, result *report.Report, key *Key, path string) error {
	s := statementOf(result)
	s.Predicate.Configuration[0].Annotations.Report = digestOf(result)
	return seal(ctx, s, key, path)
}

func seal(ctx context.Context, s statement, key *Key, path string) error {
	signer, err := dsse.NewEnvelopeSigner(key.signer)
	if err != nil {
		return err
	}
	payload, _ := json.Marshal(s) // plain data
	envelope, err := signer.SignPayload(ctx, payloadType, payload)
	if err != nil {
		return verdict.BadUsage("the key cannot sign", fixKey)
	}
	text, _ := json.Marshal(envelope) // plain data
	if err := atomicfile.Write(path, text, 0o644); err != nil {
		return verdict.BadUsage("cannot write the signed statement: "+err.Error(),
			"name a file in a folder that can be written")
	}
	return nil
}

func refuse(path, problem, fix string) error {
	return &verdict.Error{Exit: verdict.ExitFailed, Position: verdict.Position{File: path}, Problem: problem, Fix: fix}
}

// open parses the statement only once its signature has been checked.
func open(ctx context.Context, path string, key *Key) (*statement, error) {
	const fix = "use the file as `sandvet verify --signing-key` wrote it"
	text, err := document.ReadTextFileUpTo(report.MaxBytes, path, fix)
	if err != nil {
		return nil, err
	}
	var envelope dsse.Envelope
	root, err := report.Parse(path, text)
	if err == nil {
		err = document.Decode(root, &envelope)
	}
	if err != nil || !json.Valid([]byte(text)) || envelope.PayloadType != payloadType || !canonical(envelope) {
		return nil, refuse(path, "this is not a whole DSSE envelope around an in-toto statement", fix)
	}
	verifier, err := dsse.NewEnvelopeVerifier(key.signer)
	if err != nil {
		return nil, err
	}
	_, payload, err := verifier.VerifyAndDecode(ctx, &envelope)
	if err != nil {
		return nil, refuse(path, "the signature does not match: the file was changed, or another key signed it",
			"check the key, and "+fix)
	}
	var s statement
	err = json.Unmarshal(payload, &s)
	if err != nil || s.Type != statementType || s.PredicateType != predicateType ||
		len(s.Predicate.Configuration) != 1 || s.Predicate.Configuration[0].Annotations.Schema != schema {
		return nil, refuse(path, "the key signed this, but it is not a "+schema+" statement",
			"use the sandvet release that wrote it, or a later one")
	}
	return &s, nil
}

// canonical refuses base64 with spare bits set, which would let a byte change and still decode the same.
func canonical(envelope dsse.Envelope) bool {
	texts := []string{envelope.Payload}
	for _, signature := range envelope.Signatures {
		texts = append(texts, signature.Sig)
	}
	for _, text := range texts {
		_, err := base64.StdEncoding.Strict().DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(text))
		if err != nil {
			return false
		}
	}
	return true
}
