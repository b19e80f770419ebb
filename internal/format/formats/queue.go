package formats

import (
	"path/filepath"
	"runtime"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

// pending is a file whose turn has not come. Files are parsed side by side, and then taken in order.
type pending struct {
	format.File
	read func() (string, error)
	// instead, if set, is all that there is to say of it.
	instead *verdict.Input

	roots                []*document.Node
	unreadable, unparsed error
}

func (p *pending) parse() {
	p.Text, p.unreadable = p.read()
	if p.unreadable == nil {
		p.roots, p.unparsed = document.ParseAll(p.Path, p.Text)
	}
}

func (c *collection) enqueue(file format.File, read func() (string, error)) {
	if !c.seen[filepath.Clean(file.Path)] {
		c.seen[filepath.Clean(file.Path)], c.queue = true, append(c.queue, &pending{File: file, read: read})
	}
}

// readQueue parses only a few files ahead, since a large one takes a hundred times its size in memory.
func (c *collection) readQueue() {
	parsed := make(chan chan *pending, 2*min(runtime.GOMAXPROCS(0), 4))
	go func() {
		defer close(parsed)
		for i, file := range c.queue {
			done := make(chan *pending, 1)
			parsed <- done
			c.queue[i] = nil
			go func() {
				if file.instead == nil {
					file.parse()
				}
				done <- file
			}()
		}
	}()
	for done := range parsed {
		if file := <-done; file.instead != nil {
			c.inputs = append(c.inputs, file.instead)
		} else {
			c.take(file)
		}
	}
}

func (c *collection) take(parsed *pending) {
	file := parsed.File
	file.Context, file.Input = c.context, &verdict.Input{File: file.Path}
	c.inputs = append(c.inputs, file.Input)
	err := parsed.unreadable
	if err == nil {
		err = c.readText(&file, parsed.roots, parsed.unparsed)
	}
	if !file.ContextOnly {
		c.Workloads = append(c.Workloads, file.Workloads...)
	}
	file.Fail(err)
}
