// Package guest finds the small static program that runs inside sandboxes, and makes sure that it is the right one.
package guest

import (
	"bytes"
	"context"
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/guest/fingerprint"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/atomicfile"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Name is the guest's file name, and Variable the environment variable that can give its path.
const (
	Name     = "sandvet-guest"
	Variable = "SANDVET_GUEST"
)

const (
	importPath = module.Path + "/cmd/" + Name
	keepBoth   = "take both programs from one release's archive, or from one `go install ./cmd/...`, " +
		"and keep them side by side"
)

// Guest is a checked copy in the state folder, where only root can change it.
type Guest struct{ Path, Digest string }

// Install looks in $SANDVET_GUEST, and then beside this program. One that is found and is wrong is refused, not passed
// over.
func Install(ctx context.Context, dir *state.Dir) (*Guest, error) {
	source := given()
	if source == "" {
		return nil, verdict.HostCannot(Name+" is not beside this program", keepBoth)
	}
	guest, err := install(ctx, source, dir)
	if err != nil {
		return nil, verdict.HostCannot(fmt.Sprintf("cannot use %s as the guest: %v", source, err), keepBoth)
	}
	return guest, nil
}

// given returns the guest that $SANDVET_GUEST names or that lies beside this program, or "".
func given() string {
	if named := os.Getenv(Variable); named != "" {
		return named
	}
	if self, err := os.Executable(); err == nil {
		beside := filepath.Join(filepath.Dir(self), Name)
		if _, err := os.Lstat(beside); err == nil {
			return beside
		}
	}
	return ""
}

func install(ctx context.Context, source string, dir *state.Dir) (*Guest, error) {
	program, err := os.ReadFile(source)
	if err != nil {
		return nil, err
	}
	if err := requireStaticGuest(program); err != nil {
		return nil, err
	}
	guest := Installed(dir, spec.DigestOf(program))
	if existing, _ := os.ReadFile(guest.Path); !bytes.Equal(existing, program) {
		if err := atomicfile.Write(guest.Path, program, 0o755); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	answer, err := exec.CommandContext(ctx, guest.Path, fingerprint.Command).Output()
	if err == nil && strings.TrimSpace(string(answer)) != fingerprint.OfSource() {
		err = errors.New("it is from another version of sandvet")
	}
	return guest, err
}

// Installed returns where Install put the guest that has this digest.
func Installed(dir *state.Dir, digest string) *Guest {
	return &Guest{Path: dir.Path(state.Guests, filepath.Base(strings.TrimPrefix(digest, "sha256:"))), Digest: digest}
}

// requireStaticGuest runs before the file is ever executed. A dynamic guest would load the image's own C library,
// which could then write the evidence.
func requireStaticGuest(program []byte) error {
	info, err := buildinfo.Read(bytes.NewReader(program))
	if err != nil || info.Path != importPath {
		return errors.New("it is not " + Name)
	}
	file, err := elf.NewFile(bytes.NewReader(program))
	if err != nil {
		return errors.New("it is not built for Linux")
	}
	if !IsStatic(file) {
		return errors.New("it is dynamically linked")
	}
	return nil
}

// IsStatic reports whether a program starts with no other file.
func IsStatic(program *elf.File) bool {
	return !slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
