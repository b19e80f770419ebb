package verify

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/verdict"
)

// tagsLock is where Pull leaves what the locked tags name today.
const tagsLock = "tags.lock"

// tagTimeout is short, since a host that is offline can still be verified.
const tagTimeout = 5 * time.Second

// currentTags asks once what each locked tag names today. One that does not answer is left out.
func (s *Session) currentTags(ctx context.Context) *lockfile.Lock {
	if s.options.Pulled != "" {
		if tags, err := lockfile.Load(filepath.Join(s.options.Pulled, tagsLock)); err == nil {
			return tags
		}
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.options.Timeout, tagTimeout))
	defer cancel()
	tags, asked := lockfile.New(), map[string]bool{}
	for _, class := range s.Classes {
		if reference := class.declared.Image; class.hasLockedTag() && !asked[reference] {
			asked[reference] = true
			if pin, err := class.source.Resolve(ctx); err == nil {
				tags.Images[reference] = pin
			}
		}
	}
	return tags
}

func (c *Class) hasLockedTag() bool {
	_, digest := spec.SplitImage(c.declared.Image)
	return digest == "" && !c.session.resolvedImages[c.declared.Image]
}

// warnOfMovedTags changes no verdict: what is verified and launched is the digest in the lock.
func (s *Session) warnOfMovedTags(ctx context.Context) {
	if len(s.options.Only) > 0 || s.options.Selective {
		return
	}
	tags := s.currentTags(ctx)
	for _, class := range s.Classes {
		reference := class.declared.Image
		switch now, locked := tags.Images[reference].Digest, s.lock.Images[reference].Digest; {
		case !class.hasLockedTag() || now == locked:
		case now == "":
			class.subject.Notes = append(class.subject.Notes,
				"Whether the image's tag has moved could not be checked; `sandvet lock --check` says why.")
		default:
			class.subject.Warnings = append(class.subject.Warnings, verdict.Finding{
				Rule: "tag-moved", Position: class.declared.Locate("/image"),
				Fix: "to move to it, run `sandvet lock`, and commit sandvet.lock",
				Message: fmt.Sprintf("%s now names %s; what was verified is %s, from the lock", reference, now,
					spec.ShortDigest(locked)),
			})
		}
	}
}
