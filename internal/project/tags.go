package project

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// tagTimeout is short, since a host that is offline can still be verified.
const tagTimeout = 5 * time.Second

// currentTags asks once what each locked tag names today. A tag that gets no answer is left out.
func (p *Project) currentTags(ctx context.Context) *lockfile.Lock {
	if p.Options.Pulled != "" {
		if tags, err := p.readPulledLock(tagsLock); err == nil {
			return tags
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(p.Options.Timeout, tagTimeout))
	defer cancel()
	tags, asked := lockfile.New(), map[string]bool{}
	for _, class := range p.Classes {
		if reference := class.Declared.Image; class.hasLockedTag() && !asked[reference] {
			asked[reference] = true
			if pin, err := class.source.Resolve(ctx); err == nil {
				tags.Images[reference] = pin
			}
		}
	}
	return tags
}

func (c *Class) hasLockedTag() bool {
	_, digest := spec.SplitImage(c.Declared.Image)
	return digest == "" && !c.Project.resolvedImages[c.Declared.Image]
}

// WarnOfMovedTags adds a warning to each class whose tag names another image now. It changes no verdict: what is
// verified and launched is the digest in the lock.
func (p *Project) WarnOfMovedTags(ctx context.Context) {
	tags := p.currentTags(ctx)
	for _, class := range p.Classes {
		reference := class.Declared.Image
		switch now, locked := tags.Images[reference].Digest, p.Lock.Images[reference].Digest; {
		case !class.hasLockedTag() || now == locked:
		case now == "":
			class.Note("Whether the image's tag has moved could not be checked; `sandvet lock --check` says why.")
		default:
			class.Subject.Warnings = append(class.Subject.Warnings, verdict.Finding{
				Rule: "tag-moved", Position: class.Declared.Locate("/image"),
				Fix: "to move to it, run `sandvet lock`, and commit sandvet.lock",
				Message: fmt.Sprintf("%s now names %s; what was verified is %s, from the lock", reference, now,
					spec.ShortDigest(locked)),
			})
		}
	}
}
