package suite

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/command/verify"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Command is the hidden command that calls Main.
const Command = "suite"

// Session answers the requests of one run, in this process or through sudo. The caller must call Close.
type Session interface {
	Answer(ctx context.Context, request Request) Answer
	Close()
}

// Serve greets a suite, and answers its requests one at a time. It returns when they end, or the context does. Their
// end also cancels the context that answer is given, so a suite that is killed leaves no sandbox running.
func Serve(ctx context.Context, in io.Reader, out io.Writer, answer func(context.Context, Request) Answer) error {
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	requests := make(chan Request)
	go func() {
		for decoder := json.NewDecoder(in); ctx.Err() == nil; {
			var request Request
			if err := decoder.Decode(&request); err != nil {
				hangUp(err)
				return
			}
			select {
			case requests <- request:
			case <-ctx.Done():
			}
		}
	}()

	encoder := json.NewEncoder(out)
	err := encoder.Encode(greeting{Protocol: Protocol, Revision: check.Revision, Release: module.Release()})
	for err == nil {
		select {
		case <-ctx.Done():
			err = context.Cause(ctx)
		case request := <-requests:
			// Work that was cut short has shown nothing, so it gets no answer.
			if reply := answer(ctx, request); ctx.Err() == nil {
				err = encoder.Encode(reply)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Main serves the suite or the sandvet that started this one, and then cleans up. If that one goes in the middle of a
// request, Main calls cutShort, which can bound the wait for work that does not heed its context.
func Main(ctx context.Context, in io.Reader, out io.Writer, cutShort func(context.Context)) error {
	var session Session
	defer func() {
		if session != nil {
			session.Close()
		}
	}()
	return Serve(ctx, in, out, func(ctx context.Context, request Request) (answer Answer) {
		defer context.AfterFunc(ctx, func() { cutShort(ctx) })()
		if session != nil {
			return session.Answer(ctx, request)
		}
		if request.Verify != nil || request.Audit != nil {
			session, answer = answerAsRoot(ctx, request)
			return answer
		}
		options, err := optionsOf(request)
		if err != nil {
			return failure(err)
		}
		if session, err = Start(ctx, options, Caller{Log: os.Stderr, MayPrompt: true}); err != nil {
			return failure(err)
		}
		return session.Answer(ctx, request)
	})
}

// optionsOf reads a suite's first request.
func optionsOf(request Request) (verify.Options, error) {
	flags, config := request.Flags, request.Config
	options := verify.Options{Live: flags.Live, Selective: flags.Selective, IsSuite: true}
	options.Profile, options.Class = filepath.FromSlash(config.Profile), cmp.Or(flags.Class, config.Class)
	options.Engine, options.Image, options.State = flags.Engine, flags.Image, flags.State
	options.Cluster = project.Cluster{Ask: flags.Cluster, Namespace: flags.Namespace}
	options.Cluster.Kubeconfig, options.Cluster.Context = flags.Kubeconfig, flags.KubeContext
	options.Nodes.Selector, options.Nodes.Parallel = flags.Nodes, flags.Parallel
	options.Nodes.Timeout = flags.NodeTimeout
	options.Full, options.Informational = flags.Full, true // a suite has a test for every fixture
	options.Progress = safetext.Say

	switch {
	case request.Ask != Open || request.Protocol < 1 || request.Protocol > Protocol:
		return options, verdict.BadUsage(fmt.Sprintf("this is no suite that speaks protocol %d", Protocol),
			"run `sandvet gen`, and then `go test` in the suite's folder")
	case config.Revision < check.First:
		return options, staleError(config, "it is in the first release's form, which no longer runs")
	case config.Class != "" && options.Class != config.Class:
		// It has no test of that class, and must not answer for one that failed.
		return options, verdict.BadUsage(fmt.Sprintf("this suite is only for the class %s", config.Class),
			"leave out -sandvet.class, or run the suite of "+options.Class)
	case flags.Cluster && (flags.Live || flags.Image != ""):
		// A live run may be root, and the kubeconfig's credential plugin must not be.
		return options, verdict.BadUsage("-sandvet.cluster goes with neither -sandvet.live nor -sandvet.image",
			"run the suite once for the cluster, and once for this host")
	case !flags.Live:
		return options, options.Cluster.Validate("-sandvet.cluster")
	default:
		return options, nil
	}
}
