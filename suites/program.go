package suites

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// programVariable can name the program, in place of the one on PATH.
	programVariable = "SANDVET"
	// pipesVariable says that sandvet started this suite, and is at descriptors 3 and 4. The Action does that.
	pipesVariable = "SANDVET_SUITE_PIPES"

	greetingTimeout = time.Minute
)

// program is a running sandvet. It bounds each of its own waits, and cleans up when its input ends.
type program struct {
	// command is nil if the suite did not start it.
	command  *exec.Cmd
	requests io.WriteCloser
	answers  *json.Decoder

	asking         sync.Mutex
	closed, ending sync.Once
	isGreeted      atomic.Bool
	isInterrupted  atomic.Bool
}

// startProgram returns a sandvet that is new enough for the suite, or an error that says which one to install.
func startProgram(config Config) (*program, error) {
	needs := "this suite needs the program sandvet"
	if config.Needs != "" {
		needs += ", " + config.Needs + " or later"
	}
	const fix = "install that, or name it in $" + programVariable
	p := &program{}
	answers, name, err := p.connect()
	if err != nil {
		return nil, fmt.Errorf("%s: %w; %s", needs, err, fix)
	}
	p.answers = json.NewDecoder(answers)
	p.answers.UseNumber()

	var hello greeting
	_ = answers.SetReadDeadline(time.Now().Add(greetingTimeout)) // a parent's pipe takes none, and needs none
	_ = p.answers.Decode(&hello)                                 // a release that has no protocol says nothing
	_ = answers.SetReadDeadline(time.Time{})
	if hello.Protocol < protocol || hello.Revision < config.Revision {
		if p.command != nil {
			_ = p.command.Process.Kill() // it has not been asked for anything, and may have ended
		}
		p.close()
		return nil, fmt.Errorf("%s, and %s is older (%s); %s",
			needs, name, cmp.Or(hello.Release, "it does not answer suites"), fix)
	}
	p.isGreeted.Store(true)
	p.endOnSignal()
	return p, nil
}

// connect starts sandvet, unless sandvet started us. It returns the stream of answers, and the program's name.
func (p *program) connect() (answers *os.File, name string, err error) {
	if os.Getenv(pipesVariable) != "" {
		// What a test starts must get neither the pipes nor the word that it has them.
		syscall.CloseOnExec(3)
		syscall.CloseOnExec(4)
		p.requests = os.NewFile(4, "requests")
		return os.NewFile(3, "answers"), "the one that started it", os.Unsetenv(pipesVariable)
	}
	if name, err = findProgram(); err != nil {
		return nil, "", err
	}
	answers, theirs, err := os.Pipe()
	if err != nil {
		return nil, "", err
	}
	defer theirs.Close()
	p.command = exec.Command(name, "suite")
	p.command.Stdout, p.command.Stderr, p.command.WaitDelay = theirs, afterGreeting{p}, time.Second
	if p.requests, err = p.command.StdinPipe(); err != nil {
		return nil, "", err
	}
	return answers, name, p.command.Start()
}

// findProgram looks in $SANDVET, and then on PATH. `go test -exec sudo` takes both from the tests, and leaves them
// with sudo, so it looks there too. Whoever set them has already chosen what root runs: this suite.
func findProgram() (string, error) {
	beforeSudo := map[string]string{}
	if os.Geteuid() == 0 && os.Getenv("SUDO_UID") != "" {
		variables, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", os.Getppid())) // only Linux has it
		for variable := range strings.SplitSeq(string(variables), "\x00") {
			name, value, _ := strings.Cut(variable, "=")
			beforeSudo[name] = value
		}
	}
	if named := cmp.Or(os.Getenv(programVariable), beforeSudo[programVariable]); named != "" {
		return exec.LookPath(named)
	}
	for _, dir := range append(filepath.SplitList(beforeSudo["PATH"]), filepath.SplitList(os.Getenv("PATH"))...) {
		if path, err := exec.LookPath(filepath.Join(dir, "sandvet")); err == nil && filepath.IsAbs(dir) {
			return path, nil
		}
	}
	return "", errors.New("it is not on PATH")
}

// afterGreeting passes on what sandvet says. An older one only complains of an unknown command, which would mislead.
type afterGreeting struct{ program *program }

func (w afterGreeting) Write(data []byte) (int, error) {
	if w.program.isGreeted.Load() {
		_, _ = os.Stderr.Write(data) // sandvet must not be held up because nobody reads this
	}
	return len(data), nil
}

// ask sends one request, and returns its answer. If sandvet has gone, nothing more can be shown, and the suite ends.
func (p *program) ask(r request) (a answer) {
	p.asking.Lock()
	defer p.asking.Unlock()
	_ = json.NewEncoder(p.requests).Encode(r) // if sandvet has gone, it gives no answer either
	if err := p.answers.Decode(&a); err != nil {
		p.exit()
	}
	return a
}

func (p *program) endOnSignal() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		p.isInterrupted.Store(true)
		p.exit()
	}()
}

// exit ends this process as a failure, once sandvet has cleaned up.
func (p *program) exit() {
	p.ending.Do(func() {
		p.close()
		if p.isInterrupted.Load() {
			say("interrupted, and cleaned up")
		} else {
			say("sandvet ended before the suite did, so nothing is shown; run `sandvet reconcile`, and try again")
		}
		os.Exit(exitFailed)
	})
}

// close ends sandvet's input, and waits for it to end. That gets through sudo, which a signal may not.
func (p *program) close() {
	p.closed.Do(func() {
		p.requests.Close()
		if p.command != nil {
			_ = p.command.Wait() // its answers have said how it went
		}
	})
}

func say(line string) { fmt.Fprintln(os.Stderr, "sandvet: "+line) }
