package spec

import "strings"

// Denial is a user's own: a command of the image that must fail in the class, and work with one restriction lifted.
type Denial struct {
	ID   string
	Run  []string
	Lift Lift
	// Exit is the status that it must fail with, or zero for any of its own. Stderr is text that it must then print.
	Exit   int
	Stderr string
}

// Lift names the restriction that a denial is about.
type Lift string

// The lifts, apart from those of a tool. None gives anything of the host's.
const (
	LiftUser            Lift = "user"
	LiftCapabilities    Lift = "capabilities"
	LiftNoNewPrivileges Lift = "no-new-privileges"
	LiftSeccomp         Lift = "seccomp"
	LiftRootfs          Lift = "rootfs"
	LiftMemory          Lift = "memory"
	LiftPids            Lift = "pids"
	LiftFileSize        Lift = "file-size"
)

// Lifts lists them.
var Lifts = []Lift{
	LiftUser, LiftCapabilities, LiftNoNewPrivileges, LiftSeccomp, LiftRootfs, LiftMemory, LiftPids, LiftFileSize,
}

// LiftTool is the lift that runs a command as any other, and not as this tool.
func LiftTool(name string) Lift { return Lift("tool:" + name) }

// Tool returns the name of the tool, if the lift is one's.
func (l Lift) Tool() (name string, isTool bool) { return strings.CutPrefix(string(l), "tool:") }
