package witness

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// runsc gives its two main processes these names.
const sandboxName, goferName = "runsc-sandbox", "runsc-gofer"

// process is a process of the host, as it was when it was read.
type process struct {
	sys.Process
	folder string
	// args is empty for gVisor's stubs, which stand for the task's own processes.
	args []string
}

// processAt reads the process that has this /proc folder.
func processAt(folder string) process {
	args := sys.ArgumentsAt(folder) // first, since an exit would explain their lack
	return process{sys.ProcessAt(folder), folder, args}
}

// processWithoutArgs is processAt without the command line, which takes most of the time.
func processWithoutArgs(folder string) process { return process{sys.ProcessAt(folder), folder, nil} }

// readLive reads each process that has not begun to exit.
func readLive(folders []string, read func(folder string) process) (live []process) {
	for _, folder := range folders {
		if each := read(folder); !each.Gone {
			live = append(live, each)
		}
	}
	return live
}

func (s *Sandbox) processes() []process { return readLive(s.Processes(), processAt) }

// isGone reports whether the process that has this /proc folder has exited or is exiting.
func isGone(folder string) bool { return sys.ProcessAt(folder).Gone }

// unlessGone turns a failure to read part of a process into an error, unless the process's exit explains the failure.
func unlessGone(folder, part string, err error) error {
	if err == nil || isGone(folder) {
		return nil
	}
	return fmt.Errorf("%s cannot be read: %w", part, err)
}

// name returns the first word of the command line, which any process can choose.
func (p process) name() string { return strings.Join(p.args[:min(1, len(p.args))], "") }

// sandboxID returns the last word of the command line of a sandbox's process.
func (p process) sandboxID() string {
	if len(p.args) == 0 {
		return p.folder
	}
	return p.args[len(p.args)-1]
}

func (p process) parentFolder() string {
	return filepath.Join(filepath.Dir(p.folder), strconv.Itoa(p.Parent))
}

// hasPid reports whether the process has this pid in any of its namespaces. runsc records the pids of its own.
func (p process) hasPid(pid int) bool {
	return slices.ContainsFunc(rowsOf(p.folder+"/status"), func(row []string) bool {
		return row[0] == "NSpid:" && slices.Contains(row, strconv.Itoa(pid))
	})
}

// option returns the value of FLAG=VALUE or FLAG VALUE on the command line.
func (p process) option(flag string) string {
	for i, argument := range p.args {
		if value, found := strings.CutPrefix(argument, flag+"="); found {
			return value
		} else if argument == flag && i+1 < len(p.args) {
			return p.args[i+1]
		}
	}
	return ""
}

// pathThrough returns the path by which we reach a file that a process, given by its /proc folder, calls theirs.
func pathThrough(process, theirs string) string {
	// The kernel would follow a link such as /var/run from our own root.
	ours, _ := securejoin.SecureJoin(process+"/root", theirs) // opening it reports the failure
	return ours
}

// rowsOf returns the words of each line of a table in /proc. A table that cannot be read has no row, and no heading.
func rowsOf(table string) (rows [][]string) {
	text, _ := sys.ReadFile(table)
	for line := range strings.Lines(string(text)) {
		if row := strings.Fields(line); len(row) > 0 {
			rows = append(rows, row)
		}
	}
	return rows
}

// SameNamespace reports whether two paths lead to one namespace. It is false if either cannot be read.
func SameNamespace(a, b string) bool {
	same, _ := sameFile(a, b)
	return same
}

// sameFile reports whether two paths lead to one file, folder or namespace.
func sameFile(a, b string) (bool, error) {
	first, err := sys.Namespace(a, os.Stat)
	if err != nil {
		return false, err
	}
	second, err := sys.Namespace(b, os.Stat)
	return err == nil && os.SameFile(first, second), err
}
