package platform

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
)

// SplitSecurityOption reads key=value, or the older key:value.
func SplitSecurityOption(text string) (key, value string) {
	if key, value, found := strings.Cut(text, "="); found {
		return key, value
	}
	key, value, _ = strings.Cut(text, ":")
	return key, value
}

func (d dockerDraft) securityOptions() {
	profile := Option{Value: "builtin"}
	for _, setting := range d.context.daemonSettings("seccomp-profile") {
		if setting.Text != "" && setting.Text != "builtin" && profile.Value != "unconfined" {
			profile = optionOf("seccomp", setting)
		}
	}
	d.OCI.Process.NoNewPrivileges = d.context.noNewPrivileges()
	for _, option := range d.docker.All("security-opt") {
		switch key, value := SplitSecurityOption(option.Value); {
		case isVariable(key) || key == "no-new-privileges" && isVariable(value):
			d.variable("no-new-privileges", "a security option", option.Position, escalateField)
			d.variable("seccomp", "a security option", option.Position)
		case key == "no-new-privileges":
			d.OCI.Process.NoNewPrivileges, _ = parseBool(cmp.Or(value, "true"))
			d.place(escalateField, option.Position)
		case key == "seccomp":
			profile = Option{key, value, option.Position}
		case key == "apparmor" && value != "unconfined", key == "label" && strings.HasPrefix(value, "level:"):
		default:
			d.unmodelled("capabilities", "the security option "+option.Value, option.Position)
		}
	}
	if !d.Privileged {
		d.place(seccompField, profile.Position)
	}
	if profile.Value == "unconfined" {
		return
	}
	if d.OCI.Linux.Seccomp = engineSeccomp; profile.Value != "builtin" {
		if read, widening := readMobySeccomp(d.docker.SeccompProfile(profile.Value)); read != nil {
			d.OCI.Linux.Seccomp, d.widenOwnSeccomp = read, widening
		} else {
			d.notShown("seccomp/unread", profile.Position, "this seccomp profile cannot be read from here")
		}
	}
}

// SeccompProfile returns the JSON of a profile, given a path or, as inspect has it, the JSON itself. It returns nothing
// for a file that cannot be read.
func (d *Docker) SeccompProfile(value string) string {
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		return value
	}
	if !filepath.IsAbs(value) {
		value = filepath.Join(d.Dir, value)
	}
	if info, err := os.Stat(value); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, _ := document.ReadTextFile(value, "")
	return text
}

// readMobySeccomp decodes as the daemon does, and keeps the rules that a task with no capabilities gets. It also
// returns the capabilities that would bring a dangerous one.
func readMobySeccomp(text string) (read *specs.LinuxSeccomp, widening []string) {
	var profile struct {
		DefaultAction specs.LinuxSeccompAction
		Syscalls      []struct {
			specs.LinuxSyscall
			Name     string
			Includes struct{ Caps, Arches []string }
		}
	}
	if json.Unmarshal([]byte(text), &profile) != nil {
		return nil, nil
	}
	read = &specs.LinuxSeccomp{DefaultAction: profile.DefaultAction}
	for _, rule := range profile.Syscalls {
		switch rule.Names = append(rule.Names, rule.Name); {
		// s390 has clone's flags in another argument, and no gVisor.
		case strings.Join(rule.Includes.Arches, " ") == "s390 s390x":
		case len(rule.Includes.Caps) == 0:
			read.Syscalls = append(read.Syscalls, rule.LinuxSyscall)
		case len(control.DangerousIn(rule.LinuxSyscall)) > 0:
			for _, capability := range rule.Includes.Caps {
				widening = append(widening, strings.TrimPrefix(capability, "CAP_"))
			}
		}
	}
	return read, widening
}
