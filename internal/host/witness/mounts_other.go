//go:build !linux

package witness

import (
	"errors"

	"github.com/moby/sys/mountinfo"
)

func mountsOf(string) ([]*mountinfo.Info, error) { return nil, errors.ErrUnsupported }
