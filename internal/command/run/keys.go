package run

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sandvet/sandvet/internal/host/broker"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/support/filetree"
	"github.com/sandvet/sandvet/internal/verdict"
)

// readKeys finds a service that could not be called before the task has done its work.
func readKeys(dir string, class *profile.Class) (keys map[string]*broker.Key, err error) {
	if class.Egress == nil {
		return nil, nil
	}
	keys = map[string]*broker.Key{}
	for _, name := range slices.Sorted(maps.Keys(class.Egress.Services)) {
		if keys[name], err = broker.ReadKey(dir, name, class.Egress.Services[name]); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// withoutKeys refuses inputs that would bring a key into the sandbox after all, as its own file or an .env would.
func withoutKeys(inputs filetree.Source, keys map[string]*broker.Key) filetree.Source {
	const largestSearched = 1 << 20
	if inputs == nil || len(keys) == 0 {
		return inputs
	}
	return func(put filetree.Sink) error {
		var held bytes.Buffer
		return inputs(func(entry filetree.Entry, content io.Reader) error {
			if !entry.Type.IsRegular() || entry.Size > largestSearched {
				return put(entry, content)
			}
			held.Reset()
			if _, err := held.ReadFrom(io.LimitReader(content, entry.Size)); err != nil {
				return err
			}
			for name, key := range keys {
				if key.IsIn(held.Bytes()) {
					return verdict.BadUsage(
						fmt.Sprintf("the input %q holds the key of the service %s", entry.Name, name),
						"keep that file out of --in, since the task must never see the key")
				}
			}
			return put(entry, &held)
		})
	}
}
