// Package survey starts the guest under several runtimes, and has it try every mechanism in each. It decides nothing.
package survey

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/engines"
	"github.com/sandvet/sandvet/internal/engine/oci"
	"github.com/sandvet/sandvet/internal/engine/supervisor"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/sys"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to survey.
type Options struct {
	// Profile is empty for the default class on an empty root.
	Profile, Class, State string
	// Runtimes are each a path and its flags. With none, the class's own is surveyed.
	Runtimes []string
	AsAdmin  bool
	// Wrapper, if set, is tried too. It is a program of the image, or with no profile a static one of this host.
	Wrapper, AllowWrite []string
}

type surveyor struct {
	host  *engine.Host
	spec  *spec.Spec
	image *image.Unpacked
	tried triedWrapper
}

type column struct {
	name, executable string
	flags            []string
}

// Run returns a subject for each runtime, and with AsAdmin a second beside it.
func Run(ctx context.Context, options Options) (subjects []verdict.Subject, err error) {
	class, dir := profile.Defaults(), ""
	if options.Profile != "" {
		read, err := profile.Load(options.Profile)
		if err != nil {
			return nil, err
		}
		if class, err = read.SelectOne(options.Class); err != nil {
			return nil, err
		}
		dir = read.Dir
	}
	own := class.Runtime
	if class.Release != "" && len(options.Runtimes) == 0 {
		own.Path, err = project.Runtime(ctx,
			project.Options{Profile: options.Profile, Class: options.Class, State: options.State})
		if err != nil {
			return nil, err
		}
	}
	columns, err := columnsOf(options.Runtimes, own, dir)
	if err != nil {
		return nil, err
	}
	s := surveyor{spec: class.Spec()}
	if s.tried, err = newTriedWrapper(options, class); err != nil {
		return nil, err
	}
	s.spec.Egress = nil // no mechanism needs a way out
	s.spec.Supervision.Wall, s.spec.Supervision.Output = spec.Duration(4*time.Minute), spec.MiB
	if s.host, err = engines.OpenHost(ctx, options.State, runtimes.NewDigests(nil)); err != nil {
		return nil, err
	}
	if s.image, err = s.root(ctx, options); err != nil {
		return nil, err
	}
	for _, column := range columns {
		subjects = append(subjects, s.survey(ctx, column, s.spec.Clone()))
		if options.AsAdmin {
			column.name += ", as admin"
			subjects = append(subjects, s.survey(ctx, column, asAdmin(s.spec.Clone())))
		}
	}
	return subjects, ctx.Err()
}

func columnsOf(given []string, own spec.Runtime, profileDir string) (columns []column, err error) {
	commands, dir := [][]string{append([]string{own.Path}, own.Flags...)}, profileDir
	if len(given) > 0 {
		commands = nil
		if dir, err = filepath.Abs("."); err != nil {
			return nil, err
		}
	}
	for _, text := range given {
		commands = append(commands, strings.Fields(text))
	}
	for _, words := range commands {
		if len(words) == 0 {
			return nil, verdict.BadUsage("--runtime is empty",
				"write a path and its flags, such as --runtime 'runsc --platform=systrap'")
		}
		executable, err := runtimes.Find(words[0], dir)
		if err != nil {
			return nil, verdict.HostCannot("the runtime "+words[0]+" is not on this host",
				"install it, name another with --runtime, or use --here inside a sandbox")
		}
		columns = append(columns, column{name: strings.Join(words, " "), executable: executable, flags: words[1:]})
	}
	return columns, nil
}

func (s *surveyor) root(ctx context.Context, options Options) (*image.Unpacked, error) {
	if options.Profile != "" {
		return project.Image(ctx, project.Options{Profile: options.Profile, Class: options.Class}, s.host)
	}
	empty := s.host.State.Path(state.Images, "empty")
	if err := state.Mkdir(empty, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, verdict.HostCannot("cannot write to the state folder: "+err.Error(), "free some space")
	}
	return &image.Unpacked{Root: empty}, nil
}

// asAdmin lifts the seccomp profile too, as container engines do: it would refuse bpf and mount to anyone.
func asAdmin(launch *spec.Spec) *spec.Spec {
	launch.OCI.Process.User.UID, launch.OCI.Process.User.GID, launch.OCI.Linux.Seccomp = 0, 0, nil
	launch.Grant("CAP_SYS_ADMIN", "CAP_NET_ADMIN")
	return launch
}

func (s *surveyor) survey(ctx context.Context, column column, launch *spec.Spec) verdict.Subject {
	// A runtime is given the launcher's flags if it takes them. Nothing goes by its name.
	launch.Runtime.Flags = spec.WithLauncherFlags(column.flags, spec.NoNetwork)
	results, err := s.launch(ctx, column.executable, launch)
	if supervisor.LacksFlag(err) && !slices.Equal(launch.Runtime.Flags, column.flags) {
		launch.Runtime.Flags = column.flags
		results, err = s.launch(ctx, column.executable, launch)
	}
	subject := mechanism.Subject(column.name, results)
	subject.Runtime = &verdict.Runtime{
		Path: column.executable, Files: map[string]string{}, Flags: append([]string{}, launch.Runtime.Flags...),
	}
	if err != nil {
		subject.Notes = []string{verdict.FindingOf(err).Message}
		subject.Mechanisms = nil
		for _, id := range s.tried.rows() {
			subject.Mechanisms = append(subject.Mechanisms, verdict.Mechanism{
				ID: id, Verdict: verdict.Inconclusive, Message: "the sandbox gave no result",
			})
		}
	}
	return subject
}

func (s *surveyor) launch(ctx context.Context, executable string, launch *spec.Spec) ([]verdict.Mechanism, error) {
	var output bytes.Buffer
	outcome, err := supervisor.Run(ctx, oci.NewLauncher(s.host, s.spec), supervisor.Task{
		Spec: launch, Stdout: &output, Stderr: io.Discard,
		Runtime: func() (*runtimes.Installed, error) { return &runtimes.Installed{Executable: executable}, nil },
		Image:   func(context.Context) (*image.Unpacked, error) { return s.image, nil },
		Probe: &supervisor.Probe{
			Args: func(sandbox engine.Sandbox) ([]string, error) {
				args := append([]string{spec.GuestPath, "survey", "--here", "--format=json"}, s.tried.flags...)
				return args, errors.Join(sandbox.AddGuest(), s.tried.addTo(sandbox))
			},
			// With --network=host the socket filter is tried on the loopback of a namespace that the run made.
			BeforeStart: func(_ context.Context, sandbox engine.Sandbox) error {
				return sys.InNetwork(sandbox.Witness().Network(), sys.LoopbackUp)
			},
		},
	})
	if err = errors.Join(err, outcome.Cleanup); err != nil {
		return nil, err
	}
	var heard struct{ Subjects []verdict.Subject }
	unreadable := json.Unmarshal(output.Bytes(), &heard)
	if unreadable != nil || len(heard.Subjects) != 1 || !s.tried.isAnswered(heard.Subjects[0]) {
		return nil, fmt.Errorf("the guest ended early (%s, status %d)", outcome.Cause, outcome.ExitCode)
	}
	return heard.Subjects[0].Mechanisms, nil
}
