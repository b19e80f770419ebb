package probe

import (
	"errors"
	"os"
	"path/filepath"
)

// Install copies the guest into a volume, as an init container. It is then the first thing that its Pod runs, so it
// also does the first act of the command that will follow.
func Install(folder string, command []string) error {
	actFirst(command)
	self, err := os.ReadFile(os.Args[0])
	if err != nil {
		return err
	}
	in := func(name string) string { return filepath.Join(folder, name) }
	err = errors.Join(os.WriteFile(in("guest"), self, 0o755), os.Symlink(OpenTarget, in(OpenName)))
	for _, name := range MountPoints {
		err = errors.Join(err, os.MkdirAll(in(name), 0o755))
	}
	return err
}
