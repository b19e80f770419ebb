package docker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
)

// Editor changes a container's flags, in whatever form its file has them. An edit that it cannot make is left out.
type Editor interface {
	// Set is for a flag whose last use wins, and Append for one whose uses add up.
	Set(flag, value string)
	Append(flag, value string)
	Replace(old format.Option, value string)
	Remove(old format.Option)
	// UsesNetwork reports whether anything says that the container is meant to have the default network.
	UsesNetwork() bool
}

type fixer struct {
	*format.Repair
	docker *Container
	edit   Editor
}

// Fix is a format.Fixer, for a container that this editor can change.
func (d *Container) Fix(repair *format.Repair, edit Editor) {
	f := fixer{repair, d, edit}
	for _, step := range []func(){f.runtime, f.user, f.privileges, f.isolation, f.mounts, f.limits} {
		step()
	}
}

func (f fixer) set(flag string, value any) {
	if !format.IsVariable(f.docker.Last(flag).Value) {
		f.edit.Set(flag, fmt.Sprint(value))
	}
}

func (f fixer) removeEach(flag string, matches func(value string) bool) {
	for _, option := range slices.Backward(f.docker.All(flag)) {
		if matches(option.Value) && !format.IsVariable(option.Value) {
			f.edit.Remove(option)
		}
	}
}

func (f fixer) runtime() {
	if f.Has("runtime/not-gvisor", "fallback/allowed") && format.IsOrdinaryRuntime(f.docker.Last("runtime").Value) &&
		f.docker.Last(VariableRuntimeOption).Name == "" {
		f.set("runtime", "runsc")
	}
	if pinned := f.Pinned(f.docker.Image()); pinned != "" {
		f.edit.Replace(f.docker.Last(imageOption), pinned)
	}
}

// user leaves a name alone, since only the image knows its number.
func (f fixer) user() {
	if !f.Has("user") {
		return
	}
	name, group, _ := strings.Cut(f.docker.Last("user").Value, ":")
	uid, isNumber := format.ParseID(name)
	gid, groupIsNumber := format.ParseID(group)
	lacksGroup := group == "" || groupIsNumber && gid == 0
	switch values := f.Values(); {
	case (name == "" || isNumber && uid == 0) && lacksGroup:
		f.set("user", fmt.Sprint(values.UID, ":", values.GID))
	case name == "" || isNumber && uid == 0:
		f.set("user", fmt.Sprint(values.UID, ":", group))
	case isNumber && lacksGroup && f.Class != nil:
		f.set("user", fmt.Sprint(uid, ":", values.GID))
	case isNumber && lacksGroup:
		f.set("user", fmt.Sprint(uid, ":", uid))
	}
	f.removeEach("group-add", func(value string) bool { return value == "0" || value == "root" })
}

func (f fixer) privileges() {
	if f.Has("capabilities/privileged") {
		f.removeEach("privileged", func(string) bool { return true })
	}
	if f.Has("capabilities/defaults") {
		f.edit.Append("cap-drop", "ALL")
	}
	if f.Has("capabilities/added") {
		f.removeEach("cap-add", func(string) bool { return true })
	}
	lacksFlag, isUnconfined := f.Has("no-new-privileges/unset"), f.Has("seccomp/unconfined")
	f.removeEach("security-opt", func(option string) bool {
		key, value := SplitSecurityOption(option)
		return lacksFlag && key == "no-new-privileges" || isUnconfined && key == "seccomp" && value == "unconfined"
	})
	if lacksFlag {
		f.edit.Append("security-opt", "no-new-privileges:true")
	}
}

func (f fixer) isolation() {
	if f.Has("namespaces/shared") {
		for _, flag := range []string{"pid", "ipc", "uts", "userns", "cgroupns"} {
			f.removeEach(flag, func(value string) bool { return value == "host" })
		}
	}
	if f.Has("network/attached") && !f.edit.UsesNetwork() {
		f.set("network", "none")
	}
	if f.Has("rootfs/writable") {
		f.set("read-only", true)
	}
}

var sizeOption = regexp.MustCompile(`([:,])(tmpfs-)?size=[^,]*`)

func (f fixer) mounts() {
	if size := f.SizeFor("/tmp"); f.Has("mounts/implicit-tmp") && size > 0 {
		f.edit.Append("tmpfs", "/tmp:size="+format.Size(size, "m"))
	}
	if f.Has("mounts/" + rulePodmanTmpfs) {
		f.set("read-only-tmpfs", false)
	}
	if !f.LacksLimit("mounts") {
		return
	}
	for _, option := range f.docker.All("tmpfs", "mount") {
		mount := (&Container{Options: []format.Option{option}}).Mounts()[0]
		has, wanted := spec.MountSize(mount.OCI()), f.SizeFor(mount.Target)
		if mount.Type != spec.Tmpfs || mount.Unsure || wanted == 0 || has > 0 && (f.Class == nil || has <= wanted) {
			continue
		}
		size := format.Size(wanted, "m")
		switch text := option.Value; {
		case sizeOption.MatchString(text):
			f.edit.Replace(option, sizeOption.ReplaceAllString(text, "${1}${2}size="+size))
		case option.Name == "mount":
			f.edit.Replace(option, text+",tmpfs-size="+size)
		case strings.Contains(strings.TrimSuffix(text, ":"), ":"):
			f.edit.Replace(option, text+",size="+size)
		default:
			f.edit.Replace(option, strings.TrimSuffix(text, ":")+":size="+size)
		}
	}
}

func (f fixer) limits() {
	limits := f.Values().Limits
	// Docker refuses --cpus beside these two.
	if f.LacksLimit("cpu") && len(f.docker.All("cpu-quota", "cpu-period")) == 0 {
		f.set("cpus", format.CPUs(f.Values()))
	}
	// It also refuses a limit below the reservation.
	reserved, _ := f.docker.Last("memory-reservation").Bytes()
	if f.LacksLimit("memory") && (f.Class == nil || spec.Size(reserved) <= limits.Memory) &&
		!format.IsVariable(f.docker.Last("memory-swap").Value) {
		size := format.Size(max(limits.Memory, spec.Size(reserved)), "m")
		f.set("memory", size)
		f.set("memory-swap", size)
	} else if f.Has("memory/swap") {
		f.set("memory-swap", f.docker.Last("memory").Value)
	}
	if f.LacksLimit("pids") {
		f.set("pids-limit", limits.HostPids)
	}
}
