//go:build live

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
)

func TestTheFixturesOfPrivateNamesAndServices(t *testing.T) {
	t.Parallel()
	p := liveProject(t)
	p.profile("image: oci:image:1", p.sabotaged(runsc(pinned)), `network: {bytes: 1MiB,
      private: {"a.corp.internal:443": 10.0.0.0/8, "a.corp.internal:80": ["fd00:9::/64", 10.9.0.7]},
      services: {
        one: {url: "https://a.corp.internal/v1/", header: Authorization, scheme: Bearer, secret: nowhere},
        other-one: {url: "https://api.example.com:8443", header: x-api-key, secret: nowhere}}}`)
	verified, ran := p.verify("--only", "egress,private-name,service-key")
	ran.expect(0)
	for _, id := range []string{"egress", "private-name", "service-key"} {
		assert.Check(t, fixture(verified, id).Verdict == "enforced" && fixture(verified, id).Mandatory, id)
	}
	assert.Check(t, !strings.Contains(ran.stdout, "sandvet-canary-"))
	assert.Check(t, is.Contains(verified.Text(false), "a task may use the key of one at https://a.corp.internal/v1;"))
}

func TestTheServiceFixtureSeesAKeyInTheSandbox(t *testing.T) {
	t.Parallel()
	p := liveProject(t)
	p.write("runsc", fmt.Sprintf(`#!/bin/sh
case "$*" in *" create "*) cat %s/runs/*/key >"${2%%/*}/bundle/rootfs/etc/key" ;; esac
exec %q "$@"
`, p.path("state"), runsc(pinned)))
	p.profile("image: oci:image:1", fmt.Sprintf("runtime: {path: ./runsc, files: [%q]}", runsc(pinned)),
		`network: {bytes: 1MiB, services: {model: {url: "https://api.example.com", header: x-api-key, secret: key}}}`)
	p.sandvet("verify", "--only", "service-key").expect(1, "no-effect", "the task can read the key from a file")
}
