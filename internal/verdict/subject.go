package verdict

import "slices"

// ReportSchema names the version of the report's file format.
const ReportSchema = "sandvet.report/v1"

// Subject is everything that was found about one class, one workload in a user's file, or one runtime in a survey.
type Subject struct {
	Name string `json:"name"`
	// Variant tells apart the ways in which one Compose service may be merged.
	Variant string `json:"variant,omitempty"`
	Status  Status `json:"status"`
	Denial  Denial `json:"denial,omitempty"`
	Position
	// Format is that of a workload's file, and Class the one that the workload was held to, if any.
	Format string `json:"format,omitempty"`
	Class  string `json:"class,omitempty"`
	Engine string `json:"engine,omitempty"`
	// Target is set for a workload that an engine was to launch.
	Target *Target `json:"target,omitempty"`
	// Kind is set for a workload. It chooses how much a report says, and never the status.
	Kind Kind `json:"kind,omitempty"`
	// UserNamespaces is set where the class allows them, which loosens the seccomp control.
	UserNamespaces bool `json:"userNamespaces,omitempty"`
	// PrivateNames and Services describe what the class lets a task reach through the broker, beyond public names.
	PrivateNames []string `json:"privateNames,omitempty"`
	Services     []string `json:"services,omitempty"`
	// Node is the one of a cluster's that the workload was to be launched on.
	Node string `json:"node,omitempty"`
	// Image is the digest that the reference is pinned to, and ImageManifest that of this host's platform within it.
	Image          string   `json:"image,omitempty"`
	ImageManifest  string   `json:"imageManifest,omitempty"`
	ImageReference string   `json:"imageReference,omitempty"`
	Runtime        *Runtime `json:"runtime,omitempty"`
	// Cluster is set where the workload's Pod was sent to one. Its Mutations are then hostile edits of that Pod.
	Cluster *Cluster `json:"cluster,omitempty"`
	// HostProblem says why this host could run no fixture.
	HostProblem *Finding `json:"hostProblem,omitempty"`
	// ClusterProblem says why a cluster, or this node of it, gave no result. That is a failure, and no mere lack.
	ClusterProblem *Finding `json:"clusterProblem,omitempty"`
	// SuiteProblem is set when a test of the class's generated suite failed, whatever else held.
	SuiteProblem *Finding `json:"suiteProblem,omitempty"`
	// LockProblem is set when the lock does not pin what was verified. The fixtures run all the same.
	LockProblem *Finding   `json:"lockProblem,omitempty"`
	Controls    []Control  `json:"controls"`
	Mutations   []Mutation `json:"mutations"`
	Fixtures    []Fixture  `json:"fixtures"`
	// Mechanisms are those that a survey, or the test of a tool, tried inside the sandbox.
	Mechanisms []Mechanism `json:"mechanisms,omitempty"`
	Waivers    []Waiver    `json:"waivers,omitempty"`
	// Warnings need a person, and change no status.
	Warnings []Finding `json:"warnings,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	Exit     Exit      `json:"-"`
}

// Target says which of its class's targets a workload came from.
type Target struct {
	ID string `json:"id"`
	// Digest changes whenever the text that the workload was read from does.
	Digest string `json:"digest"`
}

// LeftOut is a workload that a verification did not launch, or a container that an audit did not judge.
type LeftOut struct {
	Name  string `json:"name"`
	Class string `json:"class,omitempty"`
	Why   string `json:"why"`
}

// Kind sorts the workloads of a repository.
type Kind string

// The kinds.
const (
	AsksForGVisor Kind = "gvisor"
	OtherWorkload Kind = "other"
	Unread        Kind = "unread" // a launch that was seen, and could not be read
)

// RuleUnseen is broken, in each control that it could change, by a part of a launch that cannot be seen.
const RuleUnseen = "unseen"

// Runtime is the build of a runtime that was measured on this host.
type Runtime struct {
	Path  string            `json:"path"`
	Files map[string]string `json:"files"`
	Flags []string          `json:"flags"`
}

// Control is the outcome of one static control.
type Control struct {
	ID       string    `json:"id"`
	Result   Result    `json:"result"`
	Findings []Finding `json:"findings"`
	Note     string    `json:"note,omitempty"`
	// Waived is true if a waiver covers every finding. Result stays what was found.
	Waived bool `json:"waived,omitempty"`
}

// Waiver is an exception that the profile makes for one target.
type Waiver struct {
	Control string `json:"control"`
	// Match, if set, is a name or a glob. It narrows the waiver to the findings about a path, variable, port,
	// capability, network or container.
	Match  string `json:"match,omitempty"`
	Reason string `json:"reason"`
	// Expires is the last day on which it counts, in UTC.
	Expires string `json:"expires,omitempty"`
	// State is used, unused or expired.
	State string `json:"state"`
	Position
}

// Finding is one problem, where it is, and what to do about it.
type Finding struct {
	Rule    string `json:"rule,omitempty"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
	// Field is a JSON pointer into the launch spec.
	Field string `json:"field,omitempty"`
	Position
	// Result is what this finding alone would give.
	Result Result `json:"result,omitempty"`
	Waived bool   `json:"waived,omitempty"`
	// About is what a waiver's match can name.
	About []string `json:"-"`
	// SharedVolume is the mount point, in a finding that somebody else has that volume too.
	SharedVolume string `json:"-"`
	// Consequences are reported only once this finding is waived.
	Consequences []Consequence `json:"-"`
}

// SameAs reports whether two findings say the same of the same place.
func (f Finding) SameAs(other Finding) bool {
	return f.Position == other.Position && f.Message == other.Message
}

// Consequence is what the setting behind a finding does to another control.
type Consequence struct {
	Control string
	Finding
}

// Mutation is the outcome of one hostile edit.
type Mutation struct {
	ID string `json:"id"`
	// Denied is true only when Controls, the ones that objected, are exactly the Expected ones.
	Denied   bool     `json:"denied"`
	Controls []string `json:"controls"`
	Expected []string `json:"expected"`
	// NotRun is set when the unedited spec already fails, so that a denial would prove nothing.
	NotRun  bool   `json:"notRun,omitempty"`
	Message string `json:"message,omitempty"`
	Position

	// Cluster is what one did with an edit of a Pod, and By names what refused it. Denied then says that this holds,
	// and Controls are those that object to the Pod that came back.
	Cluster Admission `json:"cluster,omitempty"`
	By      string    `json:"by,omitempty"`
	// Unsent is set where the answer was read from the cluster's policy. Waived is for an accepted edit that the
	// target's waivers cover.
	Unsent bool   `json:"unsent,omitempty"`
	Waived bool   `json:"waived,omitempty"`
	Fix    string `json:"fix,omitempty"`
}

// Fixture is the outcome of one live denial fixture.
type Fixture struct {
	ID        string  `json:"id"`
	Control   string  `json:"control,omitempty"`
	Verdict   Verdict `json:"verdict"`
	Mandatory bool    `json:"mandatory"`
	Witness   Witness `json:"witness"`
	// Skipped says why the verdict is NotRun.
	Skipped Skip `json:"skipped,omitempty"`
	// DeniedBy is "runtime" where the runtime cannot do the action at all, so that the baseline ran under runc.
	DeniedBy string `json:"deniedBy,omitempty"`
	// Paths lists the ways into the container that the verdict covers, where the engine has several: start and exec.
	Paths []string `json:"paths,omitempty"`
	// Scaled says how a slow limit was scaled down for the test.
	Scaled   string         `json:"scaled,omitempty"`
	Message  string         `json:"message"`
	Fix      string         `json:"fix,omitempty"`
	Evidence map[string]any `json:"evidence"`
	Steps    []Step         `json:"steps,omitempty"`
	Seconds  float64        `json:"seconds"`
	Position
	// Mechanisms and Warnings are reported on the subject.
	Mechanisms []Mechanism `json:"-"`
	Warnings   []Finding   `json:"-"`
}

// Step is one claim that a fixture's evidence was held to.
type Step struct {
	// Step is baseline, applied or denied.
	Step  string `json:"step"`
	Claim string `json:"claim"`
	// Key names the evidence.
	Key string `json:"key"`
	// Comparison and Want say what the evidence must be. Earlier releases recorded neither.
	Comparison string `json:"comparison,omitempty"`
	Want       any    `json:"want,omitempty"`
	Held       bool   `json:"held"`
}

// Mechanism is the outcome of trying one kernel mechanism from inside a sandbox.
type Mechanism struct {
	ID      string  `json:"id"`
	Verdict Verdict `json:"verdict"`
	// Step is where it failed: baseline, applied, denied or allowed. Call and Errno say how.
	Step    string `json:"step,omitempty"`
	Call    string `json:"call,omitempty"`
	Errno   string `json:"errno,omitempty"`
	ABI     int    `json:"abi,omitempty"`
	Message string `json:"message"`
}

// Skip is a reason for not running a fixture.
type Skip string

// The reasons.
const (
	SkipFiltered Skip = "filtered" // --only left it out, or it is informational and was not asked for
	SkipHost     Skip = "host"     // this host cannot run it
	SkipWaived   Skip = "waived"   // its control is waived
	SkipEngine   Skip = "engine"   // this engine has nothing of the kind
	SkipBlocked  Skip = "blocked"  // an earlier failure makes it unsafe or pointless
)

// Label tells a subject from the same workload's in another variant, or on another node.
func (s *Subject) Label() string {
	label := s.Name
	if s.Variant != "" {
		label += " " + s.Variant
	}
	if s.Node != "" {
		label += " on " + s.Node
	}
	return label
}

// Control returns the outcome of a control that the subject has.
func (s *Subject) Control(id string) *Control {
	return &s.Controls[slices.IndexFunc(s.Controls, func(c Control) bool { return c.ID == id })]
}

// Add counts one more finding, which no waiver covers yet, against a control.
func (c *Control) Add(finding Finding) {
	c.Result, c.Findings, c.Note, c.Waived = c.Result.Worse(finding.Result), append(c.Findings, finding), "", false
}

// FailedControls lists the controls that did not pass.
func (s *Subject) FailedControls() []string {
	failed := []string{}
	for _, control := range s.Controls {
		if control.Result != Pass {
			failed = append(failed, control.ID)
		}
	}
	return failed
}

// Holds reports whether the control lets a subject through. What a format cannot say fails no static check, and
// blocks a live one.
func (c Control) Holds(live bool) bool {
	return c.Result == Pass ||
		!slices.ContainsFunc(c.Findings, func(f Finding) bool { return c.Objects(f, live) }) && len(c.Findings) > 0
}

// Objects reports whether one of the control's findings counts against the subject.
func (c Control) Objects(finding Finding, live bool) bool {
	return (!finding.Waived || !Waivable(c.ID)) && (live || finding.Result != Elsewhere)
}

// Waivable reports whether a waiver may cover a control. Without these two, there may be no sandbox at all.
func Waivable(control string) bool { return control != BindingControl && control != "fallback" }

// Failed reports whether the fixture ran and did not show its denial.
func (f Fixture) Failed() bool { return f.Verdict != Enforced && f.Verdict != NotRun }

// Started reports whether the fixture got far enough to have something of its own to say.
func (f Fixture) Started() bool { return f.Verdict != NotRun || f.Fix != "" }

// Machine is the host that was verified.
type Machine struct {
	Name string `json:"name"`
	// Pool is the user's name for the runners that this one stands for.
	Pool   string `json:"pool,omitempty"`
	Kernel string `json:"kernel"`
	Cgroup string `json:"cgroup"`
	// Docker is the version of the daemon that was used, if one was.
	Docker string `json:"docker,omitempty"`
}
