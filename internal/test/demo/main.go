// Command demo is `make demo`. It makes an image, serves it on loopback, and verifies it twice: under gVisor, and
// under a gVisor that silently ignores its limits. For `make pictures` it draws the summary of both, and the flow.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/sandvet/sandvet/internal/support/safetext"
	"github.com/sandvet/sandvet/internal/test/testkit"
)

// The demo is static, so it is also the one program in its own image.
const agentCommand = "be-an-agent"

const profile = `version: 1
policy: demo-r1
classes:
  demo:
    image: %s
    runtime: %s
    smoke:
      - [/bin/agent, ` + agentCommand + `]
`

func main() {
	switch {
	case len(os.Args) == 2 && os.Args[1] == agentCommand:
		fmt.Println("hello from inside the sandbox")
	case len(os.Args) != 3 && len(os.Args) != 4:
		fmt.Fprintln(os.Stderr, "usage: demo SANDVET RUNSC [PICTURES]; run it with `make demo` or `make pictures`")
		os.Exit(2)
	default:
		if err := run(os.Args[1], os.Args[2], strings.Join(os.Args[3:], "")); err != nil {
			fmt.Fprintln(os.Stderr, "demo:", err)
			os.Exit(1)
		}
	}
}

func run(sandvet, runsc, pictures string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "sandvet-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	agent, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	registry := httptest.NewServer(testkit.RegistryHandler())
	defer registry.Close()
	image := registry.Listener.Addr().String() + "/agent-runner:1.4"
	testkit.Push(image, testkit.Image(testkit.Layer(testkit.Entry{Name: "bin/agent", Content: string(agent)})))

	var stdout io.Writer = os.Stdout
	expect := func(status int, args ...string) error {
		fmt.Printf("\n$ sandvet %s\n", strings.Join(args, " "))
		command := exec.CommandContext(ctx, sandvet, args...)
		command.Dir, command.Stdout, command.Stderr = dir, stdout, os.Stderr
		command.Env = append(command.Environ(), "SANDVET_STATE="+filepath.Join(dir, "state"))
		command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, 10*time.Second
		if err := command.Run(); command.ProcessState.ExitCode() != status {
			return errors.Join(fmt.Errorf("`sandvet %s` should have exited %d", args[0], status), err)
		}
		return nil
	}
	profilePath := filepath.Join(dir, "sandvet.yaml")
	act := func(title, runtime string, verified, launched int) error {
		fmt.Printf("\n=== %s ===\n", title)
		if err := os.WriteFile(profilePath, fmt.Appendf(nil, profile, image, runtime), 0o600); err != nil {
			return err
		}
		if err := expect(0, "lock", "--prune"); err != nil {
			return err
		}
		if err := expect(verified, "verify"); err != nil {
			return err
		}
		return expect(launched, "run", "demo", "--", "/bin/agent", agentCommand)
	}

	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s --ignore-cgroups \"$@\"\n", safetext.ShellWord(runsc))
	if err := os.WriteFile(filepath.Join(dir, "runsc"), []byte(wrapper), 0o700); err != nil {
		return err
	}
	plain, wrapped := fmt.Sprintf("{path: %q}", runsc), fmt.Sprintf("{path: ./runsc, files: [%q]}", runsc)
	if pictures != "" {
		both := fmt.Appendf(nil, profile+"  no-cgroups: {image: %[1]s, runtime: %[3]s}\n", image, plain, wrapped)
		err := errors.Join(os.WriteFile(profilePath, both, 0o600), expect(0, "lock"))
		var summary bytes.Buffer
		stdout = &summary
		if err := errors.Join(err, expect(1, "verify", "--format", "markdown")); err != nil {
			return err
		}
		return errors.Join(os.WriteFile(filepath.Join(pictures, "flow.svg"), drawFlow(), 0o644),
			os.WriteFile(filepath.Join(pictures, "summary.svg"), drawSummary(summary.String()), 0o644))
	}
	if err := act("1. Real gVisor", plain, 0, 0); err != nil {
		return err
	}
	if err := act("2. The same gVisor, behind a wrapper that adds --ignore-cgroups", wrapped, 1, 125); err != nil {
		return err
	}
	fmt.Println(
		"\nBoth went as they should. The second passed all 18 controls on paper, and only the live fixtures caught it.")
	return nil
}
