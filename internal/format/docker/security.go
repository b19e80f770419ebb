package docker

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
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
	profile := format.Option{Value: "builtin"}
	for _, setting := range daemonSettings(d.context, "seccomp-profile") {
		if setting.Text != "" && setting.Text != "builtin" && profile.Value != "unconfined" {
			profile = format.OptionOf("seccomp", setting)
		}
	}
	d.OCI.Process.NoNewPrivileges = noNewPrivileges(d.context)
	for _, option := range d.docker.All("security-opt") {
		switch key, value := SplitSecurityOption(option.Value); {
		case format.IsVariable(key) || key == "no-new-privileges" && format.IsVariable(value):
			d.Variable(control.NoNewPrivileges, "a security option", option.Position, format.EscalateField)
			d.Variable(control.Seccomp, "a security option", option.Position)
		case key == "no-new-privileges":
			d.OCI.Process.NoNewPrivileges, _ = format.ParseBool(cmp.Or(value, "true"))
			d.Place(format.EscalateField, option.Position)
		case key == "seccomp":
			profile = format.NewOption(key, value, option.Position)
		case key == "apparmor" && value == "docker-default", key == "label" && strings.HasPrefix(value, "level:"):
		default:
			d.Unmodelled(control.Capabilities, "the security option "+option.Value, option.Position)
		}
	}
	if !d.Privileged {
		d.Place(format.SeccompField, profile.Position)
	}
	if profile.Value == "unconfined" {
		return
	}
	d.OCI.Linux.Seccomp = format.EngineSeccomp
	if profile.Value != "builtin" {
		if read, widening := readMobySeccomp(d.docker.SeccompProfile(profile.Value)); read != nil {
			d.OCI.Linux.Seccomp, d.WidenOwnSeccomp = read, widening
		} else {
			d.NotShown(control.Unread.Of(control.Seccomp), profile.Position,
				"this seccomp profile cannot be read from here")
		}
	}
}

// SeccompProfile returns the JSON of a profile, given a path or, as inspect has it, the JSON itself. It returns nothing
// for a file that cannot be read.
func (d *Container) SeccompProfile(value string) string {
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		return value
	}
	text := readProfile(d.Path(value))
	// The docker command starts from its working folder, which need not be the script's. Compose has the project's.
	if other := readProfile(value); d.Project == "" && other != "" && other != text {
		return ""
	}
	return text
}

func readProfile(value string) string {
	if info, err := os.Stat(value); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, err := document.ReadTextFile(value, "")
	if err != nil {
		return ""
	}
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
	if err := document.CheckValues("", text); err != nil {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &profile); err != nil {
		return nil, nil
	}
	read = &specs.LinuxSeccomp{DefaultAction: profile.DefaultAction}
	for _, rule := range profile.Syscalls {
		if rule.Name != "" {
			rule.Names = append(rule.Names, rule.Name)
		}
		switch {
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

// OwnSeccompProfiles returns the JSON of each profile that is named by a path from the container's own folder.
func (d *Container) OwnSeccompProfiles() (profiles []string) {
	for _, option := range d.All("security-opt") {
		if key, value := SplitSecurityOption(option.Value); key == "seccomp" && !filepath.IsAbs(value) {
			profiles = append(profiles, d.SeccompProfile(value))
		}
	}
	return profiles
}
