package fix

import (
	"context"
	"slices"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/spec"
)

// pins finds digests. Each tag is asked once, so that two workloads cannot see it move.
type pins struct {
	class   *spec.Class
	resolve func(reference string) (string, error)
	known   map[string]string
	// err is the first failure, after which no registry is asked.
	err error
}

func newPins(ctx context.Context, options Options, class *spec.Class) *pins {
	p := &pins{class: class, known: map[string]string{}}
	p.resolve = func(reference string) (string, error) {
		source, unparsed := image.Parse(reference, image.Options{Insecure: options.Insecure})
		// A placeholder stays a finding.
		if isImage := unparsed == nil && !format.IsLocal(reference); !isImage || !options.Pin {
			return "", nil
		}
		pin, err := source.Resolve(ctx)
		return pin.Digest, err
	}
	if class != nil {
		reference, digest := spec.SplitImage(class.Image)
		if digest != "" {
			p.known[reference] = digest
		}
	}
	return p
}

// digestOf returns nothing for an image that is not the class's, since the choice between the two is a decision.
func (p *pins) digestOf(reference string) string {
	digest, isKnown := p.known[reference]
	if !isKnown && p.err == nil {
		digest, p.err = p.resolve(reference)
		p.known[reference] = digest
	}
	if p.class != nil {
		_, pinned := spec.SplitImage(p.class.Image)
		if digest != pinned && !slices.Contains(p.class.Manifests, digest) {
			return ""
		}
	}
	return digest
}
