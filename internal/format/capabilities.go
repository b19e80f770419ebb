package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
)

// defaultCapabilities is what Docker and containerd grant unasked.
var defaultCapabilities = strings.Fields(
	"AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE NET_RAW SETFCAP SETGID SETPCAP " +
		"SETUID SYS_CHROOT")

var everyCapability = append(strings.Fields(
	`ALL AUDIT_CONTROL AUDIT_READ BLOCK_SUSPEND BPF CHECKPOINT_RESTORE DAC_READ_SEARCH IPC_LOCK IPC_OWNER LEASE
	LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE NET_ADMIN NET_BROADCAST PERFMON SYSLOG SYS_ADMIN SYS_BOOT SYS_MODULE SYS_NICE
	SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM`), defaultCapabilities...)

// SetCapabilities takes names in upper case, with no CAP_ before them. Each that is added is a finding of its own, so
// that a waiver can name it.
func (d *Draft) SetCapabilities(added, dropped []Option) {
	d.OCI.Process.Capabilities = &specs.LinuxCapabilities{}
	isDropped := func(name string) bool {
		return slices.ContainsFunc(dropped, func(o Option) bool { return o.Value == name || o.Value == "ALL" })
	}
	if kept := slices.DeleteFunc(slices.Clone(defaultCapabilities), isDropped); len(kept) > 0 {
		at := d.PlaceOf(CapsField)
		if len(dropped) > 0 {
			at = dropped[0].Position
		}
		d.Fail(control.CapabilitiesDefaults, at,
			fmt.Sprintf("the task keeps %d of the engine's default capabilities, such as %s", len(kept),
				kept[len(kept)/2]))
	}
	for _, option := range added {
		message := "the capability " + option.Value + " is added"
		if option.Value == "ALL" {
			message = "every capability is added"
		}
		d.Fail(control.CapabilitiesAdded, option.Position, message, option.Value, "CAP_"+option.Value)
	}
	for _, option := range slices.Concat(added, dropped) {
		if name := option.Value; !slices.Contains(everyCapability, name) && !IsVariable(name) {
			d.Warn("unknown-capability", cmp.Or(option.Position, d.Home),
				"there is no capability "+name+", so an engine ignores the name or refuses it",
				"remove it, or "+document.Suggest(strings.TrimPrefix(name, "CAP_"), everyCapability))
		}
	}
}
