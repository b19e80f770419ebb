package witness

import (
	"io"
	"os"

	"github.com/moby/sys/mountinfo"
)

// mountsIn reads an open mount table from its top.
func mountsIn(table *os.File) ([]*mountinfo.Info, error) {
	if _, err := table.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	return mountinfo.GetMountsFromReader(table, nil)
}
