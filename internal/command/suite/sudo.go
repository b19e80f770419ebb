package suite

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/sandvet/sandvet/internal/host/guest"
	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/verdict"
)

// forRoot are the only variables that root gets from its user. What a target needs is in the Handover.
var forRoot = []string{"PATH", guest.Variable, "SANDVET_STATE", "DOCKER_HOST", "DOCKER_API_VERSION"}

// sudoTimeout leaves time to type a password.
const sudoTimeout = 5 * time.Minute

// asRoot is a Session in a second sandvet, under sudo. Requests go down its standard input, where no other process can
// read them and no file keeps them.
type asRoot struct {
	requests io.Writer
	answers  *json.Decoder
	said     safetext.Excerpt
	// stop ends root's input, and waits for it to clean up. That gets through sudo, which a signal of ours does not,
	// and it also happens if this process is killed.
	stop func()
	// downloads is a folder of this user's, or "".
	downloads string
}

func startAsRoot(ctx context.Context, caller Caller, usesCluster bool) (*asRoot, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	args := []string{"env"}
	if !caller.MayPrompt {
		args = []string{"-n", "env"}
	}
	for _, name := range forRoot {
		args = append(args, name+"="+os.Getenv(name))
	}
	if usesCluster { // root's own must not be taken for this user's
		inHome := filepath.Join(os.Getenv("HOME"), ".kube", "config")
		args = append(args, "KUBECONFIG="+cmp.Or(os.Getenv("KUBECONFIG"), inHome))
	}
	root := &asRoot{}
	if err := root.start(ctx, append(args, self, Command), caller.Log); err != nil {
		fix := "give the runner's user sudo with no password, or use mode: check"
		if caller.MayPrompt {
			fix = "run it as a user who may use sudo, in a terminal if that needs a password"
		}
		why := cmp.Or(root.said.LastLine(), err.Error())
		return nil, verdict.HostCannot("this needs root, and sudo failed: "+why, fix)
	}
	return root, nil
}

// start runs sudo, and waits for root's greeting.
func (r *asRoot) start(ctx context.Context, args []string, log io.Writer) error {
	answers, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	command := exec.Command("sudo", args...)
	command.Stdout, command.Stderr, command.WaitDelay = theirs, io.MultiWriter(&r.said, log), time.Second
	requests, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	theirs.Close()
	if err != nil {
		answers.Close()
		return err
	}
	r.requests, r.answers = requests, json.NewDecoder(answers)
	r.answers.UseNumber() // so that evidence is passed on as it came
	r.stop = sync.OnceFunc(func() {
		requests.Close()
		answers.Close()
		_ = command.Wait() // its answers have said how it went
	})
	context.AfterFunc(ctx, r.stop)

	_ = answers.SetReadDeadline(time.Now().Add(sudoTimeout)) // a pipe takes one
	if err := r.answers.Decode(&greeting{}); err != nil {
		if os.IsTimeout(err) {
			_ = command.Process.Signal(os.Interrupt) // sudo takes one from its user until it has started root
		}
		r.stop()
		return err
	}
	return answers.SetReadDeadline(time.Time{})
}

// Answer passes a request on. Root bounds each of its own waits.
func (r *asRoot) Answer(_ context.Context, request Request) (answer Answer) {
	_ = json.NewEncoder(r.requests).Encode(request) // if root has gone, it gives no answer either
	if err := r.answers.Decode(&answer); err != nil {
		r.stop()
		return failure(&verdict.Error{
			Exit: verdict.ExitFailed, Problem: "the sandvet that ran as root has ended, and gave no result",
			Fix: "see what it said last, and run `sudo sandvet reconcile`",
		})
	}
	return answer
}

// Close waits for root to clean up.
func (r *asRoot) Close() {
	r.stop()
	_ = os.RemoveAll(r.downloads) // it is a temporary folder
}
