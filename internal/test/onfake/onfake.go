// Package onfake runs whole verifications on the fake engine, in milliseconds and with no root.
package onfake

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/command/lock"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/fake"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/report"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Project is a user's folder, which is also the working one, and a host that has only the fake engine.
type Project struct {
	Engine *fake.Engine
	Host   *engine.Host
	t      *testing.T
}

// New returns a locked project with one class, "task", that has these settings. Until the test ends, the catalogue has
// only the fixtures that the fake can play, so the test must not run beside others.
func New(t *testing.T, settings ...string) *Project {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", filepath.Join(dir, "bin"))
	t.Setenv("DOCKER_HOST", "unix:///nonexistent")
	p := &Project{Engine: fake.New(), Host: testkit.Must(fake.NewHost("state")), t: t}
	p.Write("bin/runsc", "stands for gVisor")
	p.Write("bin/gvisor-bin/gvisor_sentry", "stands for its kernel")
	p.Write("bin/runc", "stands for runc")
	testkit.WriteLayout("image", "1", testkit.Image(testkit.Layer()))

	all := fixtures.All
	t.Cleanup(func() { fixtures.All = all })
	fixtures.All = slices.DeleteFunc(slices.Clone(all), func(f fixtures.Fixture) bool {
		return !slices.Contains(fake.Fixtures, f.ID)
	})
	t.Cleanup(func() {
		runs, err := os.ReadDir(p.Host.State.Path("runs"))
		assert.Check(t, err == nil && len(runs) == 0, "left: %v", runs)
	})

	p.Write(profile.DefaultPath, "version: 1\npolicy: test-r1\nclasses:\n"+Class("task", settings...))
	p.Lock()
	return p
}

// Class returns one class of a profile. Its budgets are small, so that their fixtures are quick.
func Class(name string, settings ...string) string {
	user := fake.User()
	for _, setting := range []string{
		"image: oci:image:1", fmt.Sprintf(`user: "%d:%d"`, user.UID, user.GID),
		"limits: {output: 128KiB, fileSize: 4KiB, artifacts: 3}",
	} {
		key, _, _ := strings.Cut(setting, " ")
		if !slices.ContainsFunc(settings, func(given string) bool { return strings.HasPrefix(given, key) }) {
			settings = append(settings, setting)
		}
	}
	return "  " + name + ":\n    " + strings.Join(settings, "\n    ") + "\n"
}

// Write makes a file that can be run.
func (*Project) Write(name, content string) {
	testkit.Check(os.MkdirAll(filepath.Dir(name), 0o755))
	testkit.Check(os.WriteFile(name, []byte(content), 0o755))
}

// Read returns a file.
func (*Project) Read(name string) string { return string(testkit.Must(os.ReadFile(name))) }

// Lock pins the profile's images and runtimes.
func (p *Project) Lock() {
	p.t.Helper()
	_, err := lock.Update(p.t.Context(), lock.Options{Profile: profile.DefaultPath, Platform: image.HostPlatform})
	assert.NilError(p.t, err)
}

// Options returns those of a whole verification on the fake.
func (p *Project) Options() verify.Options {
	standIn := &project.StandIn{Engine: p.Engine, Host: p.Host}
	return verify.Options{Options: project.Options{Profile: profile.DefaultPath, StandIn: standIn}, Live: true}
}

// Verify runs one, of only these IDs if any are given.
func (p *Project) Verify(only ...string) *report.Report {
	p.t.Helper()
	options := p.Options()
	options.Only = only
	result, err := verify.Run(p.t.Context(), options)
	assert.NilError(p.t, err)
	return result
}

// Admitted fails the test unless a whole verification admits.
func (p *Project) Admitted() *Project {
	p.t.Helper()
	result := p.Verify()
	assert.Equal(p.t, result.Status, verdict.Admitted, result.Text(false))
	return p
}

// Receipts lists the classes that have one.
func (p *Project) Receipts() string {
	var classes []string
	for _, entry := range testkit.Must(os.ReadDir(p.Host.State.Path(state.Receipts))) {
		classes = append(classes, strings.TrimSuffix(entry.Name(), ".json"))
	}
	return strings.Join(classes, " ")
}
