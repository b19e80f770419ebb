//go:build cluster

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/sandvet/sandvet/internal/test/testkit"
)

// The API server must store what `fix` writes, with no field that it does not know.
func withFixedManifests(t *testing.T, server *apiServer) {
	p := server.space(t)
	for _, name := range p.fixWeakFiles("*.k8s.*", imageInWeakFiles) {
		for _, object := range objectsIn(p.read(name)) {
			items := []unstructured.Unstructured{*object}
			if object.IsList() {
				items = testkit.Must(object.ToList()).Items
			}
			for _, item := range items {
				p.create(string(testkit.Must(item.MarshalJSON())))
			}
		}
	}
}

func TestClusterFilesAreRendered(t *testing.T) {
	t.Parallel()
	p := smallRepository(t)
	p.env = []string{"PATH=" + p.path("dist")}
	p.sandvet("check", "chart", "--render").expect(1,
		"chart chart: failed: not-shown: `helm template .` cannot be started")

	// The tools' own folder may be closed to the user that they are run as.
	for _, name := range []string{"helm", "kustomize"} {
		p.write("dist/real-"+name, string(testkit.Must(os.ReadFile(tool("renderers", "bin", name)))))
		p.write("dist/"+name, fmt.Sprintf("#!/bin/bash\n[ $EUID != 0 ] && exec real-%s \"$@\"\n", name))
	}
	var got []string
	rendered := p.sandvet("check", "chart", "deploy", "--render", "--format", "json").expect(1)
	for _, subject := range rendered.report().Subjects {
		objections, _, _ := strings.Cut(objectionsOf(subject), " user")
		got = append(got, strings.TrimSpace(fmt.Sprint(subject.File, " ", subject.Name, " ", subject.Kind, " ",
			objections)))
	}
	assert.Check(t, is.DeepEqual(got, []string{
		"<helm template chart> Job/worker gvisor image",
		"deploy/base/pod.yaml Pod/runner gvisor",
		"<kustomize build deploy/laptop> Pod/runner other runtime fallback",
		"<kustomize build deploy/production> Pod/runner gvisor",
	}))
	p.sandvet("check", "deploy/production", "--render").expect(0)

	p.write("chart/templates/broken.yaml", `{{ required "clusterName is missing" .Values.clusterName }}`)
	p.sandvet("check", "chart", "--render").expect(1, "clusterName is missing", "--set NAME=VALUE")
	p.write("chart/templates/broken.yaml", `{{ fail "cannot reach postgres://app:never-print-me@db" }}`)
	failed := p.sandvet("check", "chart", "--render").expect(1, "ended with exit status 1; run it by hand in chart")
	assert.Check(t, !strings.Contains(failed.String(), "never-print-me"))
}
