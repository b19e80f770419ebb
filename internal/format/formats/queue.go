package formats

import (
	"encoding/json"
	"io"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/tidwall/jsonc"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/script"
)

// pending is a file whose turn has not come. Files are parsed side by side, and then taken in order.
type pending struct {
	format.File
	identity
	// At most one of these is set. skipped is then all that there is to say of the file, beside its format.
	stream          io.Reader
	packaged        *packaged
	skipped, format string
	// isManifest is true for a file that a kustomization lists.
	isManifest bool

	roots                []*document.Node
	unreadable, unparsed error
	// inParts is true for a stream that is parsed later, since it is long or has a mistake. hasComments is for JSON.
	inParts, hasComments bool
	clues                script.Clues
}

// inOrder does the work on several items at once. It stays only a few ahead, since a parsed file takes a hundred times
// its size in memory. The caller must take every result.
func inOrder[T, R any](items iter.Seq[T], work func(T) R) iter.Seq[R] {
	return func(yield func(R) bool) {
		results := make(chan chan R, 2*min(runtime.GOMAXPROCS(0), 4))
		go func() {
			defer close(results)
			for item := range items {
				done := make(chan R, 1)
				results <- done
				go func() { done <- work(item) }()
			}
		}()
		for done := range results {
			yield(<-done)
		}
	}
}

func (c *collection) readQueue() {
	// Most files are small, and handing each over by itself would cost as much as reading it.
	size := min(max(len(c.queue)/64, 1), 8)
	for batch := range inOrder(slices.Chunk(c.queue, size), c.load) {
		for i, file := range batch {
			c.take(file)
			file.roots, batch[i] = nil, nil
		}
	}
}

func (c *collection) load(batch []*pending) []*pending {
	for _, p := range batch {
		text, isGiven := c.request.Texts[p.Path]
		switch {
		case p.skipped != "" || p.unreadable != nil:
			continue
		case p.packaged != nil:
			p.render(c.request.Render)
		case isGiven:
			p.Text = text
		case p.stream != nil:
			p.Text, p.unreadable = document.ReadTextUpTo(document.MaxStreamBytes, p.Path, p.stream)
		case p.Named || p.isManifest:
			p.Text, p.unreadable = document.ReadTextFileUpTo(document.MaxStreamBytes, p.Path,
				"name a file or a folder that exists, or - for standard input")
		default:
			p.loadFound()
		}
		if p.isManifest || p.packaged != nil {
			p.identity = identity{kind: dataFile}
		} else if p.kind == unknownFile {
			p.identity = identify(p.Path, p.Text)
		}
		if p.unreadable == nil && p.mayBeDocuments() {
			p.parse()
		} else if p.kind == sourceFile && !p.Named {
			p.clues, p.Text = script.CluesIn(p.Text), ""
		}
	}
	return batch
}

// loadFound reads a file to its end, unless neither its name nor its start says that it is text which we read.
func (p *pending) loadFound() {
	kind := identifyByName(p.Path).kind
	// Without this flag, Go asks the kernel four more things of each file. It also keeps a pipe from blocking.
	file, err := os.OpenFile(p.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		if kind != unknownFile {
			p.unreadable = document.Unreadable(p.Path, err)
		}
		return
	}
	defer file.Close()
	if kind == unknownFile {
		head := make([]byte, 128)
		read, _ := file.ReadAt(head, 0) // a file that ends sooner is no failure
		if start := string(head[:read]); !shebang.MatchString(start) {
			if mayBeBareScript(p.Path, start) {
				p.loadBareScript(file)
			}
			return
		}
	}
	p.Text, p.unreadable = document.ReadTextUpTo(document.MaxStreamBytes, p.Path, file)
}

func (p *pending) loadBareScript(file io.Reader) {
	// Text that is too long, or is not UTF-8, is still returned, and can be searched.
	if text, _ := document.ReadTextUpTo(document.MaxStreamBytes, p.Path, file); script.MayLaunch(text) {
		p.Text, p.identity = text, identity{commandFile, "a script with no #! line"}
	}
}

func (p *pending) mayBeDocuments() bool {
	switch {
	case p.packaged != nil || p.isManifest:
		return true
	case p.Named:
		return p.kind != sourceFile && !strings.HasPrefix(p.Text, "#!")
	case p.kind == dataFile:
		return hasMarker(p.Text) || script.MayLaunch(p.Text) || strings.Contains(filepath.Base(p.Path), "daemon") ||
			specName.MatchString(filepath.Base(p.Path))
	default:
		return p.kind == proseFile && isPlainlySpec(p.Path, p.Text)
	}
}

const partSize = 64 << 10

func (p *pending) parse() {
	isStream := strings.Contains(p.Text, "\n---") && strings.Contains(p.Text, "apiVersion")
	if isStream && len(p.Text) > 16*partSize && objectText.MatchString(p.Text) {
		p.inParts = true
		return
	}
	text := p.Text
	if strings.HasPrefix(filepath.Ext(p.Path), ".json") || p.stream != nil && strings.HasPrefix(text, "/") {
		// Blanks take the place of comments, so every position holds.
		if plain := jsonc.ToJSON([]byte(text)); string(plain) != text && json.Valid(plain) {
			text, p.hasComments = string(plain), true
		}
	}
	p.roots, p.unparsed = document.Part{File: p.Path, Text: text}.Parse()
	// One document's mistake leaves the others to be read. A template's documents may depend on each other.
	if p.unparsed != nil && isStream && p.mayBeData() && objectText.MatchString(text) &&
		!templateText.MatchString(text) {
		p.inParts, p.unparsed = true, nil
	}
}
