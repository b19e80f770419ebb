package survey

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/guest/wrapper"
	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// broughtWrapper is where a program of this host goes in an empty root.
const broughtWrapper = spec.ScaffoldDir + "/wrapper"

// triedWrapper is empty for a survey that has none.
type triedWrapper struct {
	// flags are for the guest.
	flags []string
	// program is set where the wrapper comes from this host.
	program []byte
}

// newTriedWrapper lets somebody else's program run only with a class's whole restrictions, since a surveyed runtime may
// be the host's own kernel.
func newTriedWrapper(options Options, class *profile.Class) (tried triedWrapper, err error) {
	if options.Wrapper == nil {
		return tried, nil
	}
	words := slices.Clone(options.Wrapper)
	failed := slices.DeleteFunc(control.Failed(class.Spec(), &class.Class),
		func(id string) bool { return id == verdict.BindingControl || id == "image" })
	switch {
	case options.AsAdmin:
		return tried, verdict.BadUsage("a wrapper is never run as admin, since it is not sandvet's own code",
			"leave out --as-admin")
	case len(failed) > 0:
		return tried, verdict.BadUsage("a wrapper is not run in a class that fails "+strings.Join(failed, ", "),
			"run `sandvet check`, and fix that first")
	case options.Profile == "":
		if tried.program, err = readStatic(words[0]); err != nil {
			return tried, err
		}
		words[0] = broughtWrapper
	}
	tried.flags = []string{"--wrapper=" + safetext.ShellWords(words)}
	for _, folder := range options.AllowWrite {
		tried.flags = append(tried.flags, "--allow-write="+folder)
	}
	return tried, nil
}

func readStatic(name string) ([]byte, error) {
	const fix = "name a profile whose image has it, with --profile, or use --here inside a sandbox"
	path, _ := exec.LookPath(name) // reading it reports a failure
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, verdict.BadUsage("there is no profile, and the wrapper is not a program of this host", fix)
	}
	if file, err := elf.NewFile(bytes.NewReader(program)); err != nil || !guest.IsStatic(file) {
		return nil, verdict.BadUsage("with no profile the root is empty, and the wrapper is not a static program", fix)
	}
	return program, nil
}

func (t triedWrapper) addTo(sandbox engine.Sandbox) error {
	if t.program == nil {
		return nil
	}
	if err := os.WriteFile(sandbox.Overlay(broughtWrapper), t.program, 0o700); err != nil {
		return err
	}
	return os.Chmod(sandbox.Overlay(broughtWrapper), 0o755)
}

// rows lists the IDs of all that is surveyed.
func (t triedWrapper) rows() []string {
	ids := mechanism.IDs()
	if t.flags != nil {
		for _, right := range wrapper.Surveyed {
			ids = append(ids, wrapper.ID(right))
		}
	}
	return ids
}

func (t triedWrapper) isAnswered(heard verdict.Subject) bool {
	return slices.EqualFunc(heard.Mechanisms, t.rows(), func(m verdict.Mechanism, id string) bool { return m.ID == id })
}
