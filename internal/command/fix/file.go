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
	"github.com/sandvet/sandvet/internal/support/sys"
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

// open takes the text that the edits were made to.
func open(path, text string) (*File, error) {
	stored, err := os.ReadFile(path)
	if err != nil {
		return nil, document.Unreadable(path, err)
	}
	if now, err := document.ReadTextUpTo(document.MaxStreamBytes, path, bytes.NewReader(stored)); err != nil ||
		now != text {
		return nil, changedMeanwhile(path)
	}
	return &File{Path: path, text: text, stored: stored}, nil
}

func changedMeanwhile(path string) error {
	return verdict.BadInput(verdict.Position{File: path}, "it changed meanwhile, so nothing was written",
		"run this again")
}

// encodings are by the byte-order mark, which each writes again.
var encodings = map[string]encoding.Encoding{
	"\xff\xfe": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
	"\xfe\xff": unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
}

var lineEnd = regexp.MustCompile("\r\n|\r|\n")

// edit takes the new text, and reports whether that differs. Each line that stays keeps its own ending.
func (f *File) edit(text string, private map[string]bool) bool {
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
func (f *File) makeDiff(old string, edits []udiff.Edit, private map[string]bool) {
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

// Write applies the edits, to each file whole or not at all. It writes none if any cannot be replaced.
func (r *Result) Write() error {
	for _, file := range r.Files {
		if err := file.checkReplaceable(); err != nil {
			return err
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

// checkReplaceable is needed since a rename asks nothing of the file that it replaces.
func (f *File) checkReplaceable() error {
	refuse := func(problem, fix string) error {
		return verdict.BadInput(verdict.Position{File: f.Path}, problem+", so nothing was written", fix)
	}
	now, err := os.ReadFile(f.Path)
	info, failure := os.Stat(f.Path)
	switch {
	case err != nil || failure != nil || !bytes.Equal(now, f.stored):
		return changedMeanwhile(f.Path)
	case info.Mode().Perm()&0o200 == 0:
		return refuse("it is read-only", "make it writable, or leave it out with --exclude")
	case sys.InodeOf(info).Links > 1:
		return refuse("it has other hard links, which would keep the old text",
			"replace it with a copy, or leave it out with --exclude")
	default:
		return nil
	}
}
