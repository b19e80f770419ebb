package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/engine/foreign"
	"github.com/sandvet/sandvet/internal/format"
	dockerformat "github.com/sandvet/sandvet/internal/format/docker"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// candidate is one container, on its way to having a launcher.
type candidate struct {
	engine.Candidate
	class   *engine.Class
	daemon  *Daemon
	waivers []verdict.Waiver
}

func (e *Engine) newCandidate(class *engine.Class, workload *format.Workload, waivers []verdict.Waiver) *candidate {
	return &candidate{Candidate: engine.Candidate{Workload: workload}, class: class, daemon: e.daemon, waivers: waivers}
}

func (c *candidate) settings() *dockerformat.Container { return dockerformat.Of(c.Workload) }

func (c *candidate) note(text string) { c.Subject.Notes = append(c.Subject.Notes, text) }

// judge runs the controls on what is known of the container so far.
func (c *candidate) judge() {
	class := c.class.Subject
	c.Subject = c.Workload.Subject(c.class.Policy)
	target.Waive(&c.Subject, c.waivers, c.class.Began)
	c.Subject.Mutations, c.Subject.Runtime, c.Subject.HostProblem = class.Mutations, class.Runtime, class.HostProblem
	c.Subject.Notes = slices.Concat(c.Subject.Notes, class.Notes)
	c.Subject.Warnings = slices.Concat(c.Subject.Warnings, class.Warnings)
}

// setUp judges the container again with what the daemon knows, and gives it a launcher if it still passes.
func (c *candidate) setUp(ctx context.Context) error {
	c.judge()
	if !c.class.MayLaunch() {
		return nil
	}
	if err := c.addClientProxies(); err != nil {
		return err
	}
	// Only an image that the profile vouches for is pulled.
	var config *document.Node
	reference := c.settings().Image()
	if c.Subject.Control("image").Holds(false) {
		var err error
		if reference, config, err = c.imageInDaemon(ctx, reference); err != nil {
			return verdict.At(c.Workload.Position, err)
		}
	}
	c.Workload.Context = dockerformat.WithDaemon(c.Workload.Context, c.daemon.Settings(), config)
	c.judge()
	c.requireSameLaunch(config)
	if err := c.auditRunning(ctx, config); err != nil {
		return c.KeepHostProblem(err)
	}

	name := c.settings().Last("runtime").Value
	path, flags := c.daemon.Runtime(name)
	c.Subject.Runtime = &verdict.Runtime{
		Path: cmp.Or(path, name), Files: c.class.Spec.Runtime.Installed, Flags: append([]string{}, flags...),
	}
	if !c.PassesStatically() {
		return nil
	} else if path == "" {
		c.warnOfShim()
	}
	c.Image = &image.Unpacked{}
	for _, entry := range config.Get("Config", "Env").Elements() {
		c.Image.Env = append(c.Image.Env, entry.Text)
	}
	return c.KeepHostProblem(c.addLauncher(ctx, c.withoutWaived(reference)))
}

// warnOfShim says why no probe is heard under a runtime that goes by runtimeType (gVisor's issue 4544).
func (c *candidate) warnOfShim() {
	const annotation = "io.kubernetes.cri.container-type=sandbox"
	if slices.Contains(valuesOf(c.settings(), "annotation"), annotation) {
		return
	}
	c.Subject.Warnings = append(slices.Clip(c.Subject.Warnings), verdict.Finding{
		Rule: "shim-streams", Position: c.settings().Last("runtime").Position,
		Message: "this runtime is a shim, and gVisor's gives no input or output to a container outside a Pod",
		Fix:     "give the container the annotation " + annotation + ", or give the runtime a `path` in daemon.json",
	})
}

// imageInDaemon returns the name that the daemon has an image under, and its config.
func (c *candidate) imageInDaemon(ctx context.Context, reference string) (string, *document.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.class.PullTimeout, image.DefaultPullTimeout))
	defer cancel()
	if id, err := c.loadedID(ctx, reference); err != nil {
		return "", nil, err
	} else if id != "" {
		reference = id
	} else if format.IsStandIn(reference, c.class.Policy) {
		return "", nil, verdict.BadUsage("the class's image is a local file, which the daemon does not have",
			"push it to a registry and name that, or `docker load` a docker-archive")
	}
	config, err := c.daemon.Image(ctx, reference, func() {
		c.class.Progress("the daemon is pulling the image of " + c.class.Policy.Name)
	})
	return reference, config, err
}

// loadedID returns the ID of an image that came from a file, and so has no name with its digest in it, or "".
func (c *candidate) loadedID(ctx context.Context, reference string) (string, error) {
	_, digest := spec.SplitImage(reference)
	switch {
	case digest == "" || c.daemon.HasImage(ctx, reference):
		return "", nil
	case c.daemon.HasImage(ctx, digest):
		return digest, nil
	case !image.IsArchive(c.class.Policy.Image) || !c.daemon.hasContainerdStore():
		return "", nil
	}
	layers, err := c.class.Layers(ctx)
	if err != nil {
		return "", err
	}
	return c.daemon.loadedAs(ctx, digest, layers)
}

// withoutWaived returns the container with the class's own settings for each control that is waived.
func (c *candidate) withoutWaived(reference string) *format.Workload {
	own := dockerformat.ContainerFor(c.class.Policy, c.class.Subject.Position)
	settings := c.settings().Replacing(foreign.NoteWaived(&c.Subject), own).WithImage(reference)
	safe := dockerformat.NewWorkload(c.Workload.Name, c.Workload.Format, c.Workload.Position, settings)
	safe.Context = c.Workload.Context
	return safe
}

func (c *candidate) addLauncher(ctx context.Context, safe *format.Workload) error {
	host, err := c.class.OpenHost(ctx)
	if err != nil {
		return err
	}
	made, err := newLauncher(host, c.daemon, safe, c.class.Policy)
	if err == nil {
		made.unwaived = c.unwaived
		err = c.checkAsCreated(ctx, made)
	}
	if err != nil {
		c.notShown("fallback", c.Subject.Position, "the daemon does not create this container: "+err.Error(),
			"correct the setting that it names")
	}
	if !c.PassesStatically() {
		return ctx.Err()
	}
	if names := notPassedOn(made.settings); len(names) > 0 {
		c.note("These settings loosen nothing, and the probes ran without them: " + strings.Join(names, ", ") + ".")
	}
	if made.roundedFrom != 0 {
		c.note(fmt.Sprintf("systemd rounds the limit of %v CPUs up to %v.",
			spec.CPUs(made.roundedFrom), spec.CPUs(*made.base.Resources().CPU.Quota)))
	}
	c.Launcher = made
	return nil
}
