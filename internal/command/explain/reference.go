package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/check/podedit"
	"github.com/sandvet/sandvet/internal/guest/mechanism"
	"github.com/sandvet/sandvet/internal/spec"
)

// Reference returns docs/checks.md. A test keeps the file in step.
func Reference() string {
	var page strings.Builder
	printf := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }
	code := func(ids []string) string { return "`" + strings.Join(ids, "`, `") + "`" }

	printf("# Controls, fixtures and mutations\n\n<!-- Generated from the code by `make generate`. Do not edit. -->\n")
	printf(
		"`sandvet explain ID` gives each fixture's claims and each mutation's edit. " +
			"[Verdicts](verdicts.md) says how they add up.\n")
	printf("## Controls\n\n| Control | Passes when | Why | Shown live by |\n| --- | --- | --- | --- |")
	for _, c := range control.All {
		printf("| `%s` | %s | %s | %s |", c.ID, strings.ReplaceAll(passes(c), "*", `\*`), c.Why, code(fixturesOf(c.ID)))
	}
	printf(
		"\n### Allowed flags of runsc\n\nThe launcher adds `--oci-seccomp` and `--network=none` itself, " +
			"or `--network=sandbox` for a class with the broker.\n\n| Flag | Values |\n| --- | --- |")
	for _, flag := range slices.Sorted(maps.Keys(spec.AllowedFlags)) {
		printf("| `--%s` | %s |", flag, code(spec.AllowedFlags[flag]))
	}
	printf("\n## Fixtures\n\n| Fixture | Witness | Shows that |\n| --- | --- | --- |")
	for _, f := range allFixtures("NAME", "ID") {
		name := "`" + f.ID + "`"
		if f.Informational {
			name += " (informational)"
		}
		printf("| %s | %s | %s |", name, f.Witness, f.Shows)
	}
	printf(
		"\n## Mechanisms\n\nThese are what a wrapper can apply inside a sandbox. " +
			"See [narrower rights for one tool](tools.md).\n")
	printf("| Mechanism | What it does | A survey shows that |\n| --- | --- | --- |")
	for _, m := range mechanism.All {
		printf("| `%s` | %s | %s |", m.ID, m.Is, m.Trial)
	}
	printf(
		"\n## Mutations\n\nThe first %d are the core ones. Only a class with the broker gets those named "+
			"`egress-`.\n\n| Mutation | What it does | Denied by exactly |\n| --- | --- | --- |", len(mutation.Core))
	for _, m := range allMutations() {
		printf("| `%s` | %s | %s |", m.ID, strings.ReplaceAll(m.Does, "*", `\*`), code(m.DeniedBy))
	}
	printf("\n## Edits of a Pod\n\n[`check --cluster`](kubernetes.md) sends these. Each from `pod-image-tag` to " +
		"`pod-env-from` is sent twice more:\nas `pod-init-NAME` in a new init container and a new sidecar, " +
		"and as `pod-debug-NAME` in an ephemeral container.\n\n" +
		"| Edit | The Pod | Breaks | Sent to |\n| --- | --- | --- | --- |")
	for _, edit := range podedit.All {
		if !edit.IsRepeat {
			printf("| `%s` | %s | %s | %s |", edit.ID, edit.Does, code(edit.Breaks), routeOf(edit))
		}
	}
	return page.String()
}
