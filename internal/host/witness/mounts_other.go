//go:build !linux

package witness

import (
	"errors"
	"os"

	"github.com/moby/sys/mountinfo"
)

func mountsIn(*os.File) ([]*mountinfo.Info, error) { return nil, errors.ErrUnsupported }
