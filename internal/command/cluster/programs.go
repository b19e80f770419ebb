package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

const agentName = "sandvet"

var programNames = []string{agentName, guest.Name}

// programs has the content of each of those, by its name.
type programs map[string][]byte

// programsFor returns this version's programs for a platform: from the release that sandvet came in, or else built from
// its source.
func programsFor(ctx context.Context, platform string, say func(string)) (programs, error) {
	archive, err := module.OwnArchive()
	if err == nil {
		return releasedPrograms(ctx, archive, strings.ReplaceAll(platform, "/", "-"), say)
	}
	if module.Source() == "" {
		return nil, verdict.HostCannot("this sandvet has neither its source nor its release's files: "+err.Error(),
			"unpack the release's archive whole and run the sandvet in it, or build sandvet from a checkout")
	}
	say("building the agent and the probe for " + platform)
	return buildPrograms(ctx, platform)
}

// buildPrograms builds from sandvet's own source, with nothing of this machine in the result.
func buildPrograms(ctx context.Context, platform string) (programs, error) {
	folder, err := os.MkdirTemp("", "sandvet-images-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	system, architecture, _ := strings.Cut(platform, "/")
	env := []string{"GOOS=" + system, "GOARCH=" + architecture, "GOWORK=off", "GOAMD64=", "GOARM64=", "GOEXPERIMENT="}
	err = module.Go(ctx, module.Source(), env, "build", "-trimpath", "-ldflags=-s -w", "-o", folder+"/",
		module.Path+"/cmd/...")
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, verdict.HostCannot("cannot build the agent: "+err.Error(),
			"install Go "+module.GoVersion+" or later, or use the sandvet in a release's archive, which needs no Go")
	}
	return readPrograms(folder)
}

func readPrograms(folder string) (programs, error) {
	agent, agentErr := os.ReadFile(filepath.Join(folder, agentName))
	small, smallErr := os.ReadFile(filepath.Join(folder, guest.Name))
	return programs{agentName: agent, guest.Name: small}, errors.Join(agentErr, smallErr)
}
