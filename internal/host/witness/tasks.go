package witness

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// taskReader collects what the processes inside one container have, and its spec does not give.
type taskReader struct {
	*Reading
	sentry *sentry
	class  *spec.Class
	found  []verdict.Consequence
}

// CheckTasks asks gVisor's kernel for each process in the container, and finds those with more than the spec gives. The
// spec says nothing of a process that an exec started or left behind, or that a restore brought back. The class may be
// nil.
func (r *Reading) CheckTasks(class *spec.Class) []verdict.Consequence {
	if !r.HasConfig() || r.Unread != nil {
		return nil // it fails already
	}
	t := &taskReader{Reading: r, class: class}
	if err := t.checkAll(); err != nil {
		t.add(verdict.NotShown, "user", "gVisor does not say what is running in it: "+err.Error(), fixUnread)
	}
	return t.found
}

func (t *taskReader) add(result verdict.Result, control, message, fix string, about ...string) {
	if !slices.ContainsFunc(t.found, func(c verdict.Consequence) bool { return c.Message == message }) {
		t.found = append(t.found, verdict.Consequence{Control: control, Finding: verdict.Finding{
			Rule: ruleTask, Result: result, Message: message, Fix: fix, About: about,
		}})
	}
}

// ruleTask is broken by a process inside a container.
const ruleTask = "process"

const fixTask = "start the container afresh, and give no exec or restore more than the container has"

// checkAll checks the user of each process, and the rest where gVisor can show it.
func (t *taskReader) checkAll() (err error) {
	if t.sentry, err = t.dialSentry(); err != nil {
		return err
	}
	defer t.sentry.conn.Close()
	tasks, err := t.sentry.tasks(t.ID)
	if err != nil {
		return err
	}
	for i, each := range tasks {
		if own := t.Config.Process.User.UID; each.UID != own && own != 0 {
			t.add(verdict.Fail, "user", fmt.Sprintf("a process in it runs as uid %d, and not as %d", each.UID, own),
				fixTask)
		}
		// A Pod's later containers number their processes in another way than this list does.
		if t.ID != t.Sandbox.ID {
			continue
		}
		// The list is in the order of the pids.
		if err := t.checkOne(each, i > 0 && each.PPID == 0); err != nil {
			return err
		}
	}
	return nil
}

// checkOne checks the rights and the variables of one process.
func (t *taskReader) checkOne(each task, isExec bool) error {
	status, err := t.sentry.readFile(t.ID, fmt.Sprintf("/proc/%d/status", each.PID))
	var environment string
	if err == nil {
		environment, err = t.sentry.readFile(t.ID, fmt.Sprintf("/proc/%d/environ", each.PID))
	}
	switch {
	case err == nil:
		t.checkRights(status)
		t.checkVariables(strings.Split(environment, "\x00"), isExec)
	case !errors.Is(err, errSentryRefused):
		return err
	case isExec && t.isStillRunning(each):
		t.add(verdict.NotShown, "secrets", "an exec has a process running in it, and this gVisor does not say with "+
			"which variables", "upgrade gVisor to a release that has `runsc read`", "exec")
	}
	return nil
}

func (t *taskReader) isStillRunning(each task) bool {
	tasks, _ := t.sentry.tasks(t.ID) // a sandbox that has ended has none
	return slices.Contains(tasks, each)
}

// capabilityBits is in the kernel's order.
var capabilityBits = strings.Fields(`CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP
	LINUX_IMMUTABLE NET_BIND_SERVICE NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT
	SYS_PTRACE SYS_PACCT SYS_ADMIN SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE
	AUDIT_CONTROL SETFCAP MAC_OVERRIDE MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF
	CHECKPOINT_RESTORE`)

// checkRights finds groups and capabilities that the container lacks, in the text of /proc/PID/status.
func (t *taskReader) checkRights(status string) {
	fields := map[string][]string{}
	for line := range strings.Lines(status) {
		name, values, _ := strings.Cut(line, ":")
		fields[name] = strings.Fields(values)
	}
	process := t.Config.Process
	// In a user namespace of its own a task has every capability, and IDs of its choosing.
	if process.User.UID == 0 || t.class != nil && t.class.UserNamespaces {
		return
	}
	for _, text := range slices.Concat(fields["Gid"], fields["Groups"]) {
		gid, _ := strconv.ParseUint(text, 10, 32)
		if uint32(gid) != process.User.GID && !slices.Contains(process.User.AdditionalGids, uint32(gid)) {
			t.add(verdict.Fail, "user", "a process in it is in the group "+text+", and the container is not", fixTask)
		}
	}
	var has uint64
	for _, text := range slices.Concat(fields["CapEff"], fields["CapPrm"], fields["CapBnd"]) {
		set, _ := strconv.ParseUint(text, 16, 64)
		has |= set
	}
	for _, name := range capabilityNames(process) {
		if bit := slices.Index(capabilityBits, strings.TrimPrefix(name, "CAP_")); bit >= 0 {
			has &^= 1 << bit
		}
	}
	if has != 0 {
		t.add(verdict.Fail, "capabilities", "a process in it has capabilities that the container was not given",
			fixTask)
	}
}

// setByShells are the variables that an exec gets by default, or that a shell adds before it runs a command.
var setByShells = strings.Fields("HOME HOSTNAME PATH TERM PWD OLDPWD SHLVL _")

// checkVariables finds variables that the container was not given. Only an exec's own process is compared with the
// class. Any other may have been given more by the task itself, so there only a credential counts.
func (t *taskReader) checkVariables(environment []string, isExec bool) {
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		if !strings.Contains(entry, "=") || slices.Contains(t.Config.Process.Env, entry) {
			continue
		}
		name = safetext.Shorten(name, 80)
		if problem := control.Credential(name, value); problem != "" {
			t.add(verdict.Fail, "secrets",
				"a process in it has a variable that the container was not given, and "+problem,
				fixTask, name)
		} else if isExec && t.class != nil && t.class.Env[name] != value && !slices.Contains(setByShells, name) {
			t.add(verdict.Fail, "secrets",
				"an exec was given "+name+", which the class does not declare with this value",
				"leave it out, or add it under env in the profile", name)
		}
	}
}
