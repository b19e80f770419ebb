package confine

import (
	"encoding/json"
	"slices"
)

// Tool is a name for some denials.
type Tool struct {
	Name string
	Deny []Denial
	// In DenyRead, a folder has a last slash.
	AllowWrite, DenyRead []string `json:",omitempty"`
	// Optional has those of DenyRead that a task may lack.
	Optional []string `json:",omitempty"`
	// Wrapper, if set, goes before the command, and confine applies nothing.
	Wrapper []string `json:",omitempty"`
}

// IsPlain reports whether the tool names no path and no wrapper.
func (t Tool) IsPlain() bool { return len(t.AllowWrite)+len(t.DenyRead)+len(t.Wrapper) == 0 }

// Args returns the command line that has guest run a command as the tool.
func (t Tool) Args(guest, format string, command []string) []string {
	if !t.IsPlain() {
		encoded, _ := json.Marshal(t) // plain data
		return slices.Concat([]string{guest, toolCommand, format, string(encoded)}, command)
	}
	args := []string{guest, Command, "--format=" + format}
	for _, denial := range t.Deny {
		args = append(args, "--deny="+denial.String())
	}
	return slices.Concat(args, []string{"--"}, command)
}

// Announced returns a command line that prints a line to standard error, and then becomes the command. Under a tool,
// that tells what the command said from what the wrapper did. If it cannot become the command, it
// prints the line again.
func Announced(guest, line string, command []string) []string {
	return append([]string{guest, announceCommand, line}, command...)
}
