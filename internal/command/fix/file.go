package fix

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// File is one that has edits.
type File struct {
	Path string `json:"file"`
	Diff string `json:"diff"`
	// Redacted is true if the diff hides a credential, and so cannot be applied as a patch.
	Redacted bool `json:"redacted,omitempty"`

	// text is as the readers have it. stored and edited are the bytes on disk, before and after.
	text           string
	stored, edited []byte
}

func open(path string) (*File, error) {
	// A pipe has been read already, and another open would wait for ever.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, verdict.BadInput(verdict.Position{File: path}, "this is not a plain file", "name the file itself")
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return nil, document.Unreadable(path, err)
	}
	text, err := document.ReadTextUpTo(document.MaxStreamBytes, path, bytes.NewReader(stored))
	return &File{Path: path, text: text, stored: stored}, err
}

// encodings are by the byte-order mark, which each writes again.
var encodings = map[string]encoding.Encoding{
	"\xff\xfe": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// edit takes the new text, and reports whether that differs. Each line that stays keeps its own ending.
func (f *File) edit(text string, private []string) bool {
	if text == f.text {
		return false
	}
	codec := cmp.Or(encodings[string(f.stored[:min(len(f.stored), 2)])], encoding.Nop)
	old, _ := codec.NewDecoder().String(string(f.stored)) // it has been read once
	starts := []int{len(old) - len(strings.TrimPrefix(old, "\ufeff"))}
	for _, end := range lineEnd.FindAllStringIndex(old, -1) {
		starts = append(starts, end[1])
	}
	lines := document.NewLines(f.Path, f.text)
	inOld := func(offset int) int {
		line := lines.Position(offset).Line
		return starts[line-1] + offset - document.StartOfLine(f.text, offset)
	}
	edits := udiff.Lines(f.text, text)
	for i, each := range edits {
		above := starts[max(lines.Position(each.Start).Line-2, 0)]
		ending := cmp.Or(lineEnd.FindString(old[above:]), "\n")
		edits[i] = udiff.Edit{Start: inOld(each.Start), End: inOld(each.End),
			New: strings.ReplaceAll(each.New, "\n", ending)}
	}
	edited, _ := udiff.Apply(old, edits) // they are in order, and apart
	f.edited, _ = codec.NewEncoder().Bytes([]byte(edited))
	f.makeDiff(old, edits, private)
	return true
}

// makeDiff gives less context before it hides anything.
func (f *File) makeDiff(old string, edits []udiff.Edit, private []string) {
	name := strings.TrimPrefix(filepath.Clean(f.Path), "/")
	for _, context := range []int{udiff.DefaultContextLines, 1} {
		plain, _ := udiff.ToUnified("a/"+name, "b/"+name, old, edits, context) // they were just applied
		f.Diff = hide(plain, private)
		f.Redacted = f.Diff != plain
		if !f.Redacted {
			return
		}
	}
}

// Write applies the edits, to each file whole or not at all. It writes none if any has changed since it was read.
func (r *Result) Write() error {
	for _, file := range r.Files {
		if now, err := os.ReadFile(file.Path); err != nil || !bytes.Equal(now, file.stored) {
			return verdict.BadInput(verdict.Position{File: file.Path}, "it changed meanwhile, so nothing was written",
				"run this again")
		}
	}
	var err error
	for _, file := range r.Files {
		if failure := atomicfile.Replace(file.Path, file.edited); failure != nil {
			err = errors.Join(err, verdict.BadInput(verdict.Position{File: file.Path},
				"it cannot be written, and is as it was: "+failure.Error(), "run this as a user who may change it"))
		}
	}
	r.Written = err == nil
	return err
}
