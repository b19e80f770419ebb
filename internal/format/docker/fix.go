package docker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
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

// Needs goes by the container's own options.
func (d *Container) Needs(mayReplace bool) (needs format.Needs) {
	isRoot := func(user string) bool {
		name, _, _ := strings.Cut(user, ":")
		return name == "0" || name == "root"
	}
	if readOnly := d.Last("read-only"); !mayReplace && (d.Last("privileged").IsOn() || d.All("cap-add") != nil ||
		isRoot(d.Last("user").Value) || readOnly.Name != "" && !readOnly.IsOn()) {
		needs.Controls = slices.Clip(format.RootsWork)
	}
	if slices.ContainsFunc(d.Options, func(option format.Option) bool { return flags[option.Name].has(needsNetwork) }) {
		needs.Controls = append(needs.Controls, control.Network)
	}
	if d.All("publish", "publish-all", "expose") != nil {
		needs.Service = format.Serves
	}
	for _, mount := range d.Mounts() {
		if mount.Source != "" && (mount.Type == spec.Volume || !mount.ReadOnly && format.IsDataFolder(mount.Target)) {
			needs.Service = format.KeepsData
		} else if mount.Type == "bind" && !mount.ReadOnly {
			needs.Controls = append(needs.Controls, control.User)
			if user := d.Last("user").Value; user == "" || isRoot(user) { // no other user has a capability to lose
				needs.Controls = append(needs.Controls, format.OwnFiles...)
			}
		}
	}
	return needs
}

// maySet reports whether a flag is absent and may be added, or is written and may be changed.
func (f fixer) maySet(flag string) bool {
	written := f.docker.Last(flag)
	if written.Value == "" {
		return f.MayAdd(flags[flag].of[0])
	}
	return !format.IsVariable(written.Value) && f.MayChange(flag, written.Position)
}

func (f fixer) set(flag string, value any) {
	if f.maySet(flag) {
		f.edit.Set(flag, fmt.Sprint(value))
	}
}

func (f fixer) add(flag, value string) {
	if f.MayAdd(controlsOf(format.Option{Name: flag, Value: value})[0]) {
		f.edit.Append(flag, value)
	}
}

func (f fixer) removeEach(flag string, matches func(value string) bool) {
	for _, option := range slices.Backward(f.docker.All(flag)) {
		if matches(option.Value) && !format.IsVariable(option.Value) && f.MayChange(flag, option.Position) {
			f.edit.Remove(option)
		}
	}
}

func (f fixer) runtime() {
	if f.Has(control.RuntimeNotGVisor, control.FallbackAllowed) &&
		format.IsOrdinaryRuntime(f.docker.Last("runtime").Value) && f.docker.Last(VariableRuntimeOption).Name == "" {
		f.set("runtime", "runsc")
	}
	if pinned := f.Pinned(f.docker.Image()); pinned != "" {
		f.edit.Replace(f.docker.Last(imageOption), pinned)
	}
}

// user leaves a name alone, since only the image knows its number.
func (f fixer) user() {
	if !f.MayBeRoot() {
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
	if f.Has(control.CapabilitiesPrivileged) {
		f.removeEach("privileged", func(string) bool { return true })
	}
	if f.Has(control.CapabilitiesDefaults) {
		f.add("cap-drop", "ALL")
	}
	if f.Has(control.CapabilitiesAdded) {
		f.removeEach("cap-add", func(string) bool { return true })
	}
	if f.Has(control.SeccompUnconfined) {
		f.removeEach("security-opt", unconfined.MatchString)
	}
	if !f.Has(control.NoNewPrivilegesUnset) {
		return
	}
	// With those gone that turn it off, one that is inherited may turn it on. The next round shows that.
	isOff := func(option format.Option) bool { return escalates.MatchString(option.Value) }
	if slices.ContainsFunc(f.docker.All("security-opt"), isOff) {
		f.removeEach("security-opt", escalates.MatchString)
	} else {
		f.add("security-opt", "no-new-privileges:true")
	}
}

var escalates = regexp.MustCompile(`^no-new-privileges[=:][^tT1]`)

var unconfined = regexp.MustCompile(`^seccomp[=:]unconfined$`)

func (f fixer) isolation() {
	if f.Has(control.NamespacesShared) {
		for _, flag := range []string{"pid", "ipc", "uts", "userns", "cgroupns"} {
			f.removeEach(flag, func(value string) bool { return value == "host" })
		}
	}
	if f.Has(control.NetworkAttached) && f.docker.All("network") == nil {
		f.set("network", "none")
	}
	if f.Has(control.RootfsWritable) {
		f.set("read-only", true)
	}
}

var sizeOption = regexp.MustCompile(`([:,])(tmpfs-)?size=[^,]*`)

func (f fixer) mounts() {
	if size := f.SizeFor("/tmp"); f.Has(control.MountsImplicitTmp) && size > 0 {
		f.add("tmpfs", "/tmp:size="+format.Size(size, "m"))
	}
	if f.Has(control.MountsPodmanTmpfs) {
		f.set("read-only-tmpfs", false)
	}
	if !f.LacksLimit(control.Mounts) {
		return
	}
	for _, option := range f.docker.All("tmpfs", "mount") {
		mount := mountOf(option)
		has, wanted := spec.MountSize(mount.OCI()), f.SizeFor(mount.Target)
		if mount.Type != spec.Tmpfs || mount.Unsure || wanted == 0 || has > 0 && (f.Class == nil || has <= wanted) ||
			sizeOption.MatchString(option.Value) && !f.MayChange("size", option.Position) {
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
	if f.LacksLimit(control.CPU) && len(f.docker.All("cpu-quota", "cpu-period")) == 0 {
		f.set("cpus", format.CPUs(f.Values()))
	}
	// It also refuses a limit below the reservation.
	reserved, _ := f.docker.Last("memory-reservation").Bytes()
	if f.LacksLimit(control.Memory) && (f.Class == nil || spec.Size(reserved) <= limits.Memory) &&
		f.maySet("memory") && f.maySet("memory-swap") {
		size := format.Size(max(limits.Memory, spec.Size(reserved)), "m")
		f.set("memory", size)
		f.set("memory-swap", size)
	} else if f.Has(control.MemorySwap) {
		f.set("memory-swap", f.docker.Last("memory").Value)
	}
	if f.LacksLimit(control.Pids) {
		f.set("pids-limit", limits.HostPids)
	}
}
