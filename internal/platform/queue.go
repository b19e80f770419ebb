package platform

import (
	"path/filepath"
	"runtime"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/verdict"
)

// pending is a file whose turn has not come. Files are parsed side by side, and then taken in order.
type pending struct {
	source
	read func() (string, error)
	// instead, if set, is all that there is to say of it.
	instead *verdict.Input

	roots                []*document.Node
	unreadable, unparsed error
}

func (p *pending) parse() {
	if p.text, p.unreadable = p.read(); p.unreadable == nil {
		p.roots, p.unparsed = document.ParseAll(p.path, p.text)
	}
}

func (c *collection) enqueue(file source, read func() (string, error)) {
	if !c.seen[filepath.Clean(file.path)] {
		c.seen[filepath.Clean(file.path)], c.queue = true, append(c.queue, &pending{source: file, read: read})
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
			c.Inputs = append(c.Inputs, *file.instead)
		} else {
			c.take(file)
		}
	}
}

func (c *collection) take(parsed *pending) {
	file := parsed.source
	file.input, file.firstWorkload, c.Inputs = len(c.Inputs), len(c.Workloads), append(c.Inputs, verdict.Input{File: file.path})
	err := parsed.unreadable
	if err == nil {
		err = c.readText(&file, parsed.roots, parsed.unparsed)
	}
	if file.contextOnly {
		c.Workloads = c.Workloads[:file.firstWorkload]
	}
	c.fail(&file, err)
}
