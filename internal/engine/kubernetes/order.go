package kubernetes

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/engine/kubernetes/pods"
	"github.com/sandvet/sandvet/internal/guest/confine"
	"github.com/sandvet/sandvet/internal/guest/fingerprint"
	"github.com/sandvet/sandvet/internal/profile"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/support/module"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Work is one workload, with what its fixtures need to know of its class.
type Work struct {
	Plan      pods.Plan
	Smoke     [][]string
	Tools     []confine.Tool
	Denials   []spec.Denial
	Mandatory []string

	placed *core.Pod
}

// Work returns what an agent is told of the workload, which is of this class.
func (w *Workload) Work(class *profile.Class) Work {
	plan := w.Plan
	plan.RuntimeFiles = class.RuntimeFiles
	return Work{
		Plan: plan, Smoke: class.Smoke, Tools: class.Tools, Denials: class.Denials, Mandatory: class.Mandatory,
		placed: w.placed,
	}
}

// Order is all that one agent is told.
type Order struct {
	Version string
	Site    pods.Site
	Only    []string
	Full    bool
	Work    []Work
}

// Answer is all that it says.
type Answer struct {
	Version, Run string
	Cgroup       string
	// Results has one for each Work, in order. With a Problem, they count for nothing.
	Results []Result
	Problem *verdict.Finding
}

// Result is what became of one workload.
type Result struct {
	// Lacks says why not every fixture could run.
	Lacks *verdict.Finding
	// Runtime is nil unless the Pod ran on gVisor. Pids is zero unless the node was looked at.
	Runtime  *verdict.Runtime
	Pids     int64
	Note     string
	Fixtures []Fixture
}

// Fixture also carries what a report has on the subject.
type Fixture struct {
	verdict.Fixture
	Mechanisms []verdict.Mechanism `json:",omitempty"`
	Warnings   []verdict.Finding   `json:",omitempty"`
}

// Version must be the same on both sides, so that an agent runs just the checks that its coordinator requires.
func Version() string {
	return fmt.Sprintf("sandvet.agent/v1 %s r%d %.12s", module.Release(), check.Revision, fingerprint.OfSource())
}

// FixVersion is for an agent that has another.
const FixVersion = "run `sandvet cluster init` with this sandvet, and commit sandvet.lock"

// The agent's Job has these variables.
const (
	OrderVariable = "SANDVET_ORDER"
	NodeVariable  = "SANDVET_NODE"
)

// encode is compact, since a variable holds at most 128 KiB.
func (o *Order) encode() string {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	// Plain data goes to memory.
	_ = json.NewEncoder(zipped).Encode(o)
	_ = zipped.Close()
	return base64.StdEncoding.EncodeToString(packed.Bytes())
}

// DecodeOrder reads OrderVariable. After an error, the order is as much as could be read.
func DecodeOrder(text string) (order Order, err error) {
	zipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(zipped, 16<<20)).Decode(&order)
	}
	if err != nil || order.Version != Version() {
		return order, verdict.BadUsage("the agent cannot follow an order of this sandvet", FixVersion)
	}
	return order, nil
}

const answerMark = "sandvet-answer: "

// Write prints the line of the agent's log that the coordinator reads.
func (a *Answer) Write(to io.Writer) error {
	text, err := json.Marshal(a)
	if err == nil {
		_, err = fmt.Fprintf(to, "\n%s%s\n", answerMark, text)
	}
	return err
}

// answerIn returns nil unless a log ends with a whole answer.
func answerIn(log []byte) (answer *Answer) {
	log = bytes.TrimSpace(log)
	text, found := bytes.CutPrefix(log[bytes.LastIndexByte(log, '\n')+1:], []byte(answerMark))
	if err := json.Unmarshal(text, &answer); err != nil || !found || answer == nil {
		return nil
	}
	for _, result := range answer.Results {
		for _, fixture := range result.Fixtures {
			for key, value := range fixture.Evidence {
				if number, is := value.(float64); is {
					fixture.Evidence[key] = int(number) // as it was noted
				}
			}
		}
	}
	return answer
}
