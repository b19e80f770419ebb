package profile

import (
	"slices"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/spec/lockfile"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestMistakesInDenialsAndTools(t *testing.T) {
	const lifts = "use one of: user, capabilities, no-new-privileges, seccomp, rootfs, memory, pids, file-size, "
	for _, each := range [][2]string{
		{"denials: [{id: a, run: [x], lift: network}]", lifts + "or tool:NAME"},
		{"denials: [{id: a, run: [x], lift: runtime}]", `6:39: "runtime" is no restriction that can be lifted`},
		{"denials: [{id: a, run: [x]}]", "no lift says which restriction"},
		{"denials: [{id: a, run: [x], lift: 'tool:b'}]\n    tools: {c: {deny: [write]}}", lifts + "tool:c"},
		{"denials: [{id: A, run: [x], lift: user}]", "cannot be the id of a denial"},
		{"denials: [{id: a, run: [], lift: user}]", "has no command"},
		{"denials: [{id: a, run: cat x, lift: user}]", "make it a list"},
		{"denials: [{id: a, run: [x], lift: user, expect: {exit: 0}}]", "from 1 to 255"},
		{"denials: [&a {id: a, run: [x], lift: user}, *a]", "already a denial called a"},
		{"tools: {a: {wrapper: [w]}}", "is denied nothing"},
		{"tools: {a: {deny: [write], wrapper: []}}", "the wrapper of the tool a is empty"},
		{"tools: {a: {deny: [write=landlock], wrapper: [w]}}", "a wrapper chooses its own mechanism"},
		{"tools: {a: {deny: [read]}}", "name the paths"},
		{"tools: {a: {deny: [network], allowWrite: [/tmp]}}", "is not denied writing"},
		{"tools: {a: {deny: [write=seccomp], allowWrite: [/tmp]}}", "cannot see paths"},
		{"tools: {a: {deny: [write], allowWrite: [/tmp/../etc]}}", `lets no task write to "/etc"`},
		{"tools: {a: {deny: [write], allowWrite: [/tmpfs]}}", "name a folder in one of: /workspace, /tmp"},
		{"tools: {a: {deny: [write], allowWrite: [/tmp, /workspace/]}}", "nothing is left to deny"},
		{"tools: {a: {denyRead: [{path: /workspace/a, optinal: true}]}}", `did you mean "optional"`},
		{"tools: {a: {denyRead: [{optional: true}]}}", "is not one absolute path"},
		{"skip: [/workspace/.venv]", "is not a path inside the working folder"},
		{"skip: ['!keep']", "has no exceptions"},
		{"skip: ['[a']", "is not a glob"},
		{"network: {bytes: 1, services: {a: {url: 'https://a.example'}}}", "needs a url, a header and a secret"},
		{"network: {bytes: 1, services: {A: {}}}", "cannot be the name of a service"},
		{"network: {bytes: 1, services: {a: {url: u, header: 'a: b', secret: f}}}", "must each be one word"},
		{"network: {bytes: 1, services: {a: {url: u, header: Host, secret: f}}}", "HTTP itself uses"},
		{"network: {bytes: 1, services: {a: {url: u, header: k, secret: sk-aaaaaaaaaaaaaaaaaaaaa}}}", "like a key"},
		{"network: {bytes: 1, services: {a: {url: 'https://u:p@a.example', header: k, secret: f}}}", "has a user or"},
		{"tools: {a: {denyRead: [.env]}}", "is not one absolute path"},
		{"tools: {a: {denyRead: ['/workspace/{a,b}']}}", "with no wildcard"},
		{"tools: {a: {denyRead: ['/workspace/*.pem']}}", "with no wildcard"},
		{"tools: {a: {denyRead: [/workspace]}}", "holds a folder that the tool needs"},
		{"userNamespaces: maybe", "true or false"},
	} {
		_, err := parse(head + "    " + each[0])
		assert.Check(t, is.ErrorContains(err, each[1]), each[0])
	}
}

func TestWhatIsSaidOfVariables(t *testing.T) {
	filler := strings.Repeat("x", 30)
	for setting, want := range map[string]string{
		"API_KEY: never-print-me":            "fails",
		"DB_PASSWORD: 1234":                  "fails",
		"A: ghp_" + filler:                   "fails",
		"A: Bearer sk-" + filler:             "fails",
		"A: postgres://me:never-print-me@db": "fails",
		"TOKEN: ${TOKEN}":                    "env-unexpanded fails",
		"A: ${{ secrets.A }}":                "env-unexpanded",
		"A: a-${B:-c}":                       "env-unexpanded",
		"PATH: /opt/bin:$PATH":               "env-unexpanded",
		"TOKENIZERS_PARALLELISM: true":       "",
		"MAX_TOKEN: 4096":                    "",
		"API_KEY: ''":                        "",
		"API_KEY: unused":                    "",
		"A: https://db:8080/task-" + filler:  "",
		"PS1: '$ '":                          "",
	} {
		class := testkit.Must(parse(head + "    env:\n      " + setting)).Classes[0]
		policy, launch := class.Pinned(lockfile.New())
		secrets, _ := control.Find("secrets")
		var rules []string
		for _, finding := range slices.Concat(class.Warnings, secrets.Check(launch, policy).Findings) {
			rules = append(rules, map[bool]string{false: finding.Rule, true: "fails"}[finding.Result == verdict.Fail])
			said := finding.Message + finding.Fix
			assert.Check(t, finding.Line == 7 && !strings.Contains(said, "never-print") &&
				!strings.Contains(said, filler))
		}
		assert.Check(t, is.Equal(strings.Join(rules, " "), want), setting)
	}
}

func TestAWarningOfFilesThatCannotFitInMemory(t *testing.T) {
	assert.Check(t, is.Len(testkit.Must(parse(head + "    limits: {memory: 321MiB}")).Classes[0].Warnings, 0))
	warnings := testkit.Must(parse(head + "    limits: {memory: 320MiB}")).Classes[0].Warnings
	assert.Assert(t, is.Len(warnings, 1))
	assert.Check(t, is.Contains(warnings[0].Message, "hold 320MiB in all, and files count towards the memory limit"))
}
