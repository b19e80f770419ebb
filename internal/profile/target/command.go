package target

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

const commandTimeout = 2 * time.Minute

// runCommand records how the target's command went, if it has one.
func (a *Ambient) runCommand(ctx context.Context, argv []string, dir string) {
	if len(argv) == 0 {
		return
	}
	var err error
	name := "the target's command, " + filepath.Base(argv[0]) + ","
	if a.Output, err = Run(ctx, argv, dir, name, "the profile's folder", nil); err != nil {
		a.Failure = verdict.FindingOf(err)
	}
	if os.Geteuid() == 0 {
		a.Note = "Since sandvet was root, the command got no variable but PATH and HOME. If it reads others, " +
			"run `sandvet check` as their user."
	}
}

// Run returns what a command prints, and never runs it as root. Its errors call the command and its folder by name and
// where. They hold neither its arguments nor its output, since either may be secret. stderr may be nil.
func Run(ctx context.Context, argv []string, dir, name, where string, stderr io.Writer) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Dir, command.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
	command.Stderr, command.WaitDelay = stderr, time.Second
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	who := "as this user"
	if os.Geteuid() == 0 {
		who = giveUpRoot(command)
	}
	output, err := outputOf(ctx, command)
	switch exit, exited := errors.AsType[*exec.ExitError](err); {
	case len(output) > document.MaxStreamBytes:
		return output, nil // the reader names the limit
	case ctx.Err() != nil:
		return nil, verdict.BadUsage(fmt.Sprintf("%s did not finish within %s", name, commandTimeout),
			"have it print the spec and exit")
	case exited:
		return nil, verdict.BadUsage(fmt.Sprintf("%s ended with %s", name, exit),
			"run it by hand in "+where+", "+who+", to see why")
	case err != nil:
		return nil, verdict.BadUsage(fmt.Sprintf("%s cannot be started %s: %v", name, who, errors.Unwrap(err)),
			"check that it is installed, and that this user can reach it and "+where)
	}
	return output, nil
}

// outputOf runs a command, and reads at most one byte more of its output than a stream may have.
func outputOf(ctx context.Context, command *exec.Cmd) ([]byte, error) {
	stream, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	} else if err := command.Start(); err != nil {
		return nil, err
	}
	// Something that it left running may hold the pipe open.
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	output, _ := io.ReadAll(io.LimitReader(stream, document.MaxStreamBytes+1)) // Wait has the cause
	stream.Close()
	return output, command.Wait()
}

// giveUpRoot has the command run as whoever used sudo, or else as the owner of its folder, or else as nobody. It gets
// none of root's environment but PATH.
func giveUpRoot(command *exec.Cmd) (who string) {
	const nobody = 65534
	candidates := [][2]string{{os.Getenv("SUDO_UID"), os.Getenv("SUDO_GID")}}
	if info, err := os.Stat(command.Dir); err == nil {
		candidates = append(candidates, [2]string{fmt.Sprint(sys.InodeOf(info).UID), fmt.Sprint(sys.InodeOf(info).GID)})
	}
	credential := &syscall.Credential{Uid: nobody, Gid: nobody}
	for _, ids := range slices.Backward(candidates) {
		if uid, err := strconv.ParseUint(ids[0], 10, 31); err == nil && uid != 0 {
			credential.Uid, credential.Gid = uint32(uid), nobody
			if gid, err := strconv.ParseUint(ids[1], 10, 31); err == nil && gid != 0 {
				credential.Gid = uint32(gid)
			}
		}
	}
	home := "/nonexistent"
	if account, err := user.LookupId(fmt.Sprint(credential.Uid)); err == nil {
		home = account.HomeDir
	}
	command.SysProcAttr.Credential, command.Env = credential, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
	return fmt.Sprintf("as uid %d (it never runs as root)", credential.Uid)
}
