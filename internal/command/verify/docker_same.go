package verify

import (
	"context"
	"strings"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/engine"
	"github.com/sandvet/sandvet/internal/host/image"
	"github.com/sandvet/sandvet/internal/platform"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/verdict"
)

// The checks here make sure that the container which the fixtures get is the one that the user's file would give.

const ruleAsCreated = "as-created"

func (st *stand) notShown(control string, at verdict.Position, message, fix string) {
	st.subject.Control(control).Add(verdict.Finding{Rule: ruleAsCreated, Result: verdict.NotShown, Message: message, Fix: fix, Position: at})
}

// requireSameLaunch objects where the file would go to another daemon than ours, or get another image of the index.
func (st *stand) requireSameLaunch(settings *platform.Docker, config *document.Node) {
	for _, chosen := range settings.All(platform.DaemonOption) {
		if !st.class.session.daemon.IsAt(chosen.Value) {
			st.notShown("runtime", chosen.Position, "this sends the command to a daemon that may not be the one being tested",
				"run sandvet with DOCKER_HOST naming that daemon's socket; or, on its machine, make the container's `docker inspect` output the target")
		}
	}
	if chosen := settings.Last("platform"); chosen.Name != "" && !image.IsHostPlatform(chosen.Value) {
		st.notShown("image", chosen.Position, "this may choose another image than the one for "+image.HostPlatform+", which is the one that is tested here",
			"remove it, or write "+image.HostPlatform)
	}
	if has := strings.Join([]string{config.Get("Os").String(), config.Get("Architecture").String()}, "/"); config != nil && has != image.HostPlatform {
		st.notShown("image", st.subject.Position, "the daemon's copy of the image is not for "+image.HostPlatform, "remove it with `docker rmi`, so that it is pulled again")
	}
}

// addClientProxies gives a container the variables that the docker command would. Inspect output has them already.
func (s *Session) addClientProxies(workload *platform.Workload) error {
	if workload.Format == platform.Inspect {
		return nil
	}
	names, err := s.daemon.ClientProxies()
	for _, name := range names {
		workload.Docker.Options = append(workload.Docker.Options, platform.Option{Name: platform.ClientProxyOption, Value: name, Position: workload.Position})
	}
	return err
}

// checkAsCreated runs the controls on what the daemon really makes of the settings. It may drop a limit, or add a mount.
func (st *stand) checkAsCreated(ctx context.Context, through *engine.Engine, known *platform.Context, waivers []verdict.Waiver) error {
	inspected, err := through.AsCreated(ctx)
	if err != nil {
		return err
	}
	created, err := platform.ReadInspect(inspected)
	if err != nil {
		return err
	}
	created.Context = known
	subject := created.Subject(st.class.Policy)
	target.Waive(&subject, waivers, st.class.session.began)
	for _, control := range subject.Controls {
		for _, finding := range control.Findings {
			// The image is the one that was asked for, though it may go by its ID here.
			if control.Objects(finding, false) && control.ID != "image" {
				st.subject.Control(control.ID).Add(verdict.Finding{
					Rule: ruleAsCreated, Result: finding.Result, Position: st.subject.Position,
					Message: "as the daemon really creates it, " + finding.Message, Fix: "see what the daemon's settings and `docker info` warn of",
				})
			}
		}
	}
	return nil
}
