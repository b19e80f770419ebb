package verify

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/docker"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/host/runtimes"
	"github.com/sandvet/sandvet/internal/host/state"
	"github.com/sandvet/sandvet/internal/platform"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/render"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (s *Session) throughDocker() bool {
	return s.options.Live && s.options.Engine == engine.DockerName
}

// connect also removes what earlier runs left past their deadline.
func (s *Session) connect(ctx context.Context) (err error) {
	if err := state.RequireRoot(); err != nil {
		return err
	}
	if s.daemon, err = docker.Connect(ctx); err != nil {
		return err
	}
	if _, err := s.daemon.Sweep(ctx); err != nil {
		return verdict.HostCannot("cannot remove a container that an earlier run left: "+err.Error(), "mend that, and run `sandvet reconcile --engine docker`")
	}
	return nil
}

// rendered returns the class as `render --as docker` gives it.
func (c *Class) rendered() *platform.Workload {
	args, _ := document.JSON(render.DockerArguments(c.Policy)) // plain data
	found := platform.Read(platform.Request{Paths: []string{"-"}, Stream: bytes.NewReader(args)})
	settings := found.Workloads[0].Docker
	for i := range settings.Options {
		settings.Options[i].Position = c.subject.Position
	}
	return platform.NewDocker(c.Name, platform.DockerRun, c.subject.Position, settings)
}

// setUpContainers gives the class a stand for each of its targets that Docker launches, or else one for itself.
func (c *Class) setUpContainers(ctx context.Context) error {
	for _, each := range c.Targets {
		for i, workload := range each.workloads {
			if workload.Docker == nil {
				continue
			} else if err := c.addContainer(ctx, workload, each.Waivers); err != nil {
				return err
			}
			each.Subjects[i] = *c.stands[len(c.stands)-1].subject // the daemon knows more than any file
		}
	}
	if len(c.stands) > 0 || slices.ContainsFunc(c.Targets, func(t *Target) bool { return verdict.AnyProblem(t.Inputs) }) {
		return nil
	}
	own := c.rendered()
	own.Notes = []string{"Your own launcher was not tested: this is the class as `sandvet render --as docker` gives it. To test yours, " +
		"and to waive what Docker cannot do, name its Compose file or `docker run` line under `targets`."}
	return c.addContainer(ctx, own, nil)
}

func (c *Class) addContainer(ctx context.Context, workload *platform.Workload, waivers []verdict.Waiver) error {
	s := c.session
	judge := func() verdict.Subject {
		subject := workload.Subject(c.Policy)
		target.Waive(&subject, waivers, s.began)
		subject.Engine, subject.Mutations, subject.Runtime, subject.HostProblem = engine.DockerName, c.subject.Mutations, c.subject.Runtime, c.subject.HostProblem
		subject.Notes, subject.Warnings = slices.Concat(subject.Notes, c.subject.Notes), c.subject.Warnings
		return subject
	}
	stand := newStand(c, new(judge()))
	c.stands = append(c.stands, stand)
	if stand.subject.HostProblem != nil || len(c.subject.FailedControls()) > 0 {
		return nil
	}

	if err := s.addClientProxies(workload); err != nil {
		return err
	}
	// Only an image that the profile vouches for is pulled.
	var config *document.Node
	reference := workload.Docker.Image()
	if stand.subject.Control("image").Holds(false) {
		var err error
		if reference, config, err = c.imageInDaemon(ctx, reference); err != nil {
			return verdict.At(workload.Position, err)
		}
	}
	workload.Context = workload.Context.WithEngine(s.daemon.Settings(), config)
	*stand.subject = judge()
	stand.requireSameLaunch(workload.Docker, config)
	path, flags := s.daemon.Runtime(workload.Docker.Last("runtime").Value)
	stand.subject.Runtime = &verdict.Runtime{Path: cmp.Or(path, workload.Docker.Last("runtime").Value), Files: c.runtime.Build, Flags: append([]string{}, flags...)}
	if !stand.passesStatically() {
		return nil
	}
	err := stand.setUpDocker(ctx, workload, waivers, reference, config)
	if verdict.ExitOf(err) == verdict.ExitHostCannot {
		stand.subject.HostProblem, err = verdict.FindingOf(err), nil
	}
	return err
}

// imageInDaemon returns the name that the daemon has an image under, and its config.
func (c *Class) imageInDaemon(ctx context.Context, reference string) (string, *document.Node, error) {
	s := c.session
	// An archive is pinned by its ID, which is all that it has once it is loaded.
	if _, digest := spec.SplitImage(reference); digest != "" && !s.daemon.HasImage(ctx, reference) && s.daemon.HasImage(ctx, digest) {
		reference = digest
	} else if render.IsStandIn(reference, c.Policy) {
		return "", nil, verdict.BadUsage("the class's image is a local file, which the daemon does not have", "push it to a registry and name that, or `docker load` a docker-archive")
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(s.options.Timeout, image.DefaultPullTimeout))
	defer cancel()
	config, err := s.daemon.Image(ctx, reference, func() { s.say("the daemon is pulling the image of %s", c.Name) })
	return reference, config, err
}

func (st *stand) setUpDocker(ctx context.Context, workload *platform.Workload, waivers []verdict.Waiver, reference string, config *document.Node) error {
	c, s := st.class, st.class.session
	var waived []string
	for _, control := range st.subject.Controls {
		if control.Waived && control.ID != "supervision" && control.ID != "evidence" && control.ID != "image" {
			waived = append(waived, control.ID)
		}
	}
	if len(waived) > 0 {
		st.subject.Notes = append(st.subject.Notes, "What is waived is never launched: the other fixtures ran with the class's own "+strings.Join(waived, ", ")+".")
	}
	if slices.Contains(waived, "sockets") {
		waived = append(waived, "mounts", "secrets") // a socket comes as one or the other
	}
	safe := platform.NewDocker(workload.Name, workload.Format, workload.Position, workload.Docker.Replacing(waived, c.rendered().Docker).WithImage(reference))
	safe.Context = workload.Context
	if err := s.openEngine(ctx); err != nil {
		return err
	}
	through, launch, err := s.engine.ThroughDocker(s.daemon, safe, c.Policy)
	if err == nil {
		err = st.checkAsCreated(ctx, through, safe.Context, waivers)
	}
	if err != nil {
		st.notShown("fallback", st.subject.Position, "the daemon does not create this container: "+err.Error(), "mend what it names")
	}
	if !st.passesStatically() {
		return ctx.Err()
	}
	unpacked := &image.Unpacked{}
	for _, entry := range config.Get("Config", "Env").Elements() {
		unpacked.Env = append(unpacked.Env, entry.Text)
	}
	st.lab = &fixtures.Lab{
		Class: UnderTest(c.declared, launch), Engine: through, Full: s.options.Full, Runtime: c.sameRuntime,
		Image: func(context.Context) (*image.Unpacked, error) { return unpacked, nil },
	}
	st.lab.Runc, err = runtimes.Runc()
	return err
}
