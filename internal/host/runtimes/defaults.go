package runtimes

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/support/sys"
)

// Defaults asks each build of runsc, once, what a flag is when it is not given. The zero value is ready.
type Defaults struct {
	mutex   sync.Mutex
	byStamp map[string]bool
}

var seccompIsOn = regexp.MustCompile(`(?m)^\s*-oci-seccomp\n.*\(default true\)$`)

// AppliesSeccomp reports whether the runsc that a process runs has --oci-seccomp on by default. A default is on no
// command line, builds differ in this one, and a sandbox that is already running can be given no probe. False also
// stands for "cannot tell".
//
// Any process can call itself runsc. So only a program that root installed on this host is asked, and as nobody.
func (d *Defaults) AppliesSeccomp(ctx context.Context, process string) bool {
	program, err := os.Open(process + "/exe")
	if err != nil {
		return false
	}
	defer program.Close()
	path, _ := os.Readlink(process + "/exe")
	info, infoErr := program.Stat()
	installed, installedErr := os.Stat(path)
	if infoErr != nil || installedErr != nil || !os.SameFile(info, installed) || sys.InodeOf(info).UID != 0 ||
		info.Mode()&(fs.ModeSetuid|fs.ModeSetgid|0o022) != 0 {
		return false
	}

	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.byStamp == nil {
		d.byStamp = map[string]bool{}
	}
	if _, asked := d.byStamp[stamp(info)]; !asked {
		d.byStamp[stamp(info)] = seccompIsOn.Match(flagsOf(ctx, program))
	}
	return d.byStamp[stamp(info)]
}

func flagsOf(ctx context.Context, program *os.File) []byte {
	const nobody, timeout = 65534, 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	command := exec.CommandContext(ctx, "/proc/self/fd/3", "flags")
	command.Args[0], command.Dir, command.Env, command.ExtraFiles = "runsc", "/", []string{}, []*os.File{program}
	command.SysProcAttr = sys.NewNamespaces()
	command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	usage := &head{}
	command.Stdout, command.Stderr = usage, usage
	_ = command.Run() // what it printed is all that counts
	return *usage
}

// head keeps the first mebibyte, and then breaks the pipe.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	if len(*h) > 1<<20 {
		return 0, syscall.EPIPE
	}
	*h = append(*h, data...)
	return len(data), nil
}
