package profile

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/test/testkit"
	"github.com/sandvet/sandvet/internal/verdict"
)

const head = "version: 1\npolicy: p\nclasses:\n  c:\n    image: oci:x\n"

func parse(text string) (*Profile, error) {
	root, err := document.Read("p.yaml", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return Decode("p.yaml", root)
}

func TestDefaults(t *testing.T) {
	assert.DeepEqual(t, testkit.Must(parse(head)).Classes[0].Class, spec.Class{
		Name: "c", Policy: "p", Image: "oci:x", Runtime: spec.Runtime{Path: "runsc"}, UID: 10001, GID: 10001,
		Writable: []spec.Writable{
			{Path: "/workspace", Kind: "volume", Size: 256 << 20}, {Path: "/tmp", Kind: "tmpfs", Size: 64 << 20},
		},
		Limits: spec.Limits{CPU: 1, Memory: 768 << 20, Pids: 128, HostPids: 1024, Supervision: spec.Supervision{
			Wall: spec.Duration(2 * time.Minute), Output: 1 << 20, FileSize: 32 << 20, Artifacts: 100,
		}},
	})
	limits := testkit.Must(parse(head + "    limits: {pids: 50}")).Classes[0].Limits
	assert.Check(t, limits.HostPids == 400 && limits.Memory == 768<<20)
}

func TestEverySpellingReadsTheSame(t *testing.T) {
	const clean = head + "    user: 7\n    limits: {memory: 1GiB, pids: 9, wall: 2m}\n    env: {V: '1.10', B: 'true'}\n"
	for name, text := range map[string]string{
		"CRLF":      strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":       "\ufeff" + clean,
		"UTF-16":    testkit.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"documents": "%YAML 1.2\n---\n# top\n" + clean + "---\n# nothing more\n",
		"quotes": head +
			"    user: \"7:7\"\n    limits: {memory: '1073741824', pids: \"9\", wall: 120s}\n    env: {V: " +
			"1.10, B: true}\n",
		"merge key": head +
			"    <<: {user: 7, image: other}\n    limits: {memory: 1g, pids: &n 9, wall: 2m}\n    env: {V: " +
			"!!str 1.10, B: true}\n",
		"JSON with tabs": "{\n\t\"version\": 1,\n\t\"policy\": \"p\",\n\t\"classes\": {\n\t\t\"c\": {\"image\": " +
			"\"oci:x\", \"user\": 7,\n" +
			"\t\t\t\"limits\": {\"memory\": \"1Gi\", \"pids\": 9, \"wall\": \"2m\"}, \"env\": {\"V\": \"1.10\", " +
			"\"B\": \"true\"}}\n\t}\n}\n",
	} {
		read, err := parse(text)
		assert.NilError(t, err, name)
		assert.Check(t, is.DeepEqual(read.Classes[0].Class, testkit.Must(parse(clean)).Classes[0].Class), name)
	}
}

func TestAColonInsideAWordIsText(t *testing.T) {
	class := testkit.Must(
		parse(head + "    runtime: {flags: [--overlay2=root:memory, a:1]}\n    env:\n      A: b\n")).Classes[0]
	assert.DeepEqual(t, class.Runtime.Flags, []string{"--overlay2=root:memory", "a:1"})
	_, err := parse(head + "    runtime: {flags: [a: b]}")
	assert.ErrorContains(t, err, "wrong form")
}

func TestARelease(t *testing.T) {
	for _, text := range []string{
		head + "    runtime: {release: 20261201.10}", head + `    runtime: {release: " 20261201.10"}`,
		head + "    runtime: {release: 20261201.10, path: null}\ndefaults: {runtime: {path: ./wrapper}}",
	} {
		class := testkit.Must(parse(text)).Classes[0]
		assert.Check(t, class.RuntimeKey() == "release 20261201.10" && class.Runtime.Path == "runsc", text)
	}
	for runtime, want := range map[string]string{
		"{release: latest}": "not the name of a release", "{release: 20261201}": "not the name of a release",
		"{release: 20261116.0/../x}": "not the name of a release", `{release: ""}`: "not the name of a release",
		"{release: null}": "release has no value", "{path: null}": "path has no value",
		"{release: 20261116.0, path: runsc}": "no path", "{release: 20261116.0, files: [a]}": "no further files",
	} {
		_, err := parse(head + "    runtime: " + runtime)
		assert.Check(t, is.ErrorContains(err, want), runtime)
	}
}

func TestErrorsSayWhereAndHow(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x, x]\n"
	for name := 'b'; name < 'k'; name++ {
		bomb += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 9) + "x]\n"
	}
	class := func(setting string) string { return head + "    " + setting + "\n" }
	for text, want := range map[string]string{
		"# only a comment\n":         "1:1: the profile is empty",
		"- a list":                   "1:1: the document has the wrong form",
		"policy: p":                  "the profile has no version; add `version: 1`",
		"version: 2\nnew-key: 1":     `1:10: this release reads version 1 of the profile, not "2"`,
		"version: 1":                 "the profile has no policy",
		"version: 1\npolicy: p":      "the profile has no classes",
		"```yaml\n" + head:           "remove the Markdown fence",
		"version:\u00a01\npolicy: p": "replace each no-break space",
		head + "\tuser: 1":           "indent with spaces",
		"caf\xe9: 1":                 "not UTF-8",
		bomb:                         "expands to over",
		head + "---\n" + head:        "7:1: a second document starts here",
		head + "  d:\n":              "6:3: the class d has no settings",
		head + "  d: {user: 5}\n":    "6:3: the class d has no image",
		head + "  a b: {image: x}":   `6:3: "a b" cannot be the name of a class`,

		class(
			"imgae: x"): `6:5: unknown key "imgae" in the class c; did you mean "image"?`,
		class("image: again"):           "keep only one of the two",
		class("limits: {host_pids: 1}"): `did you mean "hostPids"?`,
		class("limits: {memory: lots}"): `6:22: "lots" is not a size`,
		class("limits: {memory: 768}"): "6:22: memory is out of " +
			"range; write a size of 1MiB or more, with its unit",
		class("limits: {wall: 120}"): "with its unit",
		class("limits: {cpu: .nan}"): "cpu has the wrong form",
		class("limits: {pids: 1.5}"): "make it a whole number",
		class("limits: {pids: 0}"):   "pids is out of range",
		class("rootfs:"):             "rootfs has no value",
		class("rootfs: ro"):          "write `rootfs: read-only`",
		class(
			"user: nobody"): `6:11: "nobody" is not a numeric user`,
		class(
			"user: -1"): "is not a numeric user",
		class(
			"network: bridge"): "write `network: none`",
		class(
			"network: {}"): "write `network: none`",
		class(
			"network: {alow: [a]}"): "did you mean \"allow\"",
		class("network: {allow: [a], connections: 2000}"): "out of range",
		class(
			"tools: {lint: {deny: [rite]}}"): "is nothing that can be denied",
		class(
			"tools: {lint: {deny: [network=landlock]}}"): "no mechanism that can deny network",
		class("tools: {lint: {deny: [write, write=seccomp]}}"): "denied twice",
		class("tools: {lint: {deny: []}}"):                     "is denied nothing",
		class("tools: {lint: {allow: [write]}}"):               "unknown key",
		class(
			"tools: {My Tool: {deny: [write]}}"): "cannot be the name of a tool",
		class("targets: [{file: x, command: [y]}]"): "exactly one of",
		class("targets: [{workload: x}]"):           "exactly one of",
		class(
			"targets: [{file: x, waivers: [{control: runtime, reason: r}]}]"): "can never be waived",
		class(
			"targets: [{file: x, waivers: [{control: fallback, reason: r}]}]"): "can never be waived",
		class("targets: [{file: x, waivers: [{control: mount, " +
			"reason: r}]}]"): `did you mean "mounts"`,
		class("targets: [{file: x, waivers: [{control: mounts}]}]"):                                "gives no reason",
		class("targets: [{file: x, waivers: [{control: mounts, reason: r, match: }]}]"):            "match is empty",
		class("targets: [{file: x, waivers: [{control: mounts, reason: r, expires: 31.3.2027}]}]"): "is not a date",
		class("smoke: [python3, -c]"):              "make it a list",
		class("smoke: [[]]"):                       "this smoke command is empty",
		class("env: {A=never-print-me: x}"):        "not a valid variable",
		class("env: [A=never-print-me]"):           "make it a map",
		class("env: {A: \"never-print-me}"):        "not valid YAML",
		class("env: {A: *never-print-me}"):         "this alias has no anchor",
		class("writable: [{path: tmp}]"):           "write an absolute path",
		class("writable: [{path: /a, kind: tmp}]"): `did you mean "tmpfs"?`,

		class(
			"writable: [{path: /a/../.sandvet, kind: tmpfs}]"): "belongs to the system or the launcher",
		class("writable: [{path: /a, kind: tmpfs}, {path: /a/b/, kind: tmpfs}]"): "/a/b overlaps an earlier mount",
		class("mutations: [{id: use-runc}]"):                                     "already a mutation called use-runc",
		class("mutations: [{id: m, set: {/image: x}, denied-by: [imgae]}]"):      `did you mean "image"?`,
		class(
			"mutations: [{id: m, set: {/oci/rot/path: x}, " +
				"denied-by: [user]}]"): `6:31: the edit at /oci/rot/path does not fit`,
	} {
		_, err := parse(text)
		if assert.Check(t, is.ErrorContains(err, want), text) {
			assert.Check(t, verdict.ExitOf(err) == verdict.ExitBadInput && strings.HasPrefix(err.Error(), "p.yaml"),
				err.Error())
			assert.Check(t, !strings.Contains(err.Error(), "never-print-me"), err.Error())
		}
	}
}

func FuzzProfile(f *testing.F) {
	f.Add(head +
		"    limits: &l {cpu: 1}\n    smoke: [[a]]\n    mutations: [{id: m, set: {/oci/mounts/0: null}, " +
		"denied-by: [user]}]\n")
	f.Fuzz(func(t *testing.T, text string) {
		read, err := parse(text)
		if err != nil {
			assert.Equal(t, verdict.ExitOf(err), verdict.ExitBadInput)
			return
		}
		launch := read.Classes[0].Spec()
		assert.Assert(t, testkit.Must(spec.Decode(testkit.Must(document.FromJSON(launch.JSON())))).Equal(launch))
	})
}
