package witness

import (
	"os"

	"github.com/moby/sys/mountinfo"
)

// mountsOf returns the mounts at and below the root of the process that has this /proc folder.
func mountsOf(process string) ([]*mountinfo.Info, error) {
	table, err := os.Open(process + "/mountinfo")
	if err != nil {
		return nil, err
	}
	defer table.Close()
	return mountinfo.GetMountsFromReader(table, nil)
}
