package kubernetes

import (
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/verdict"
)

const (
	claimKind = "extensions.agents.x-k8s.io/SandboxClaim"
	poolKind  = "extensions.agents.x-k8s.io/SandboxWarmPool"
)

// mayMeet is false only for two objects that both name their namespace, and differ.
func mayMeet(a, b string) bool {
	return a == b || a == "" || b == "" || format.IsVariable(a) || format.IsVariable(b)
}

// templatesOf returns the names that a claim or a pool leads to.
func (c *Cluster) templatesOf(user object) (names []string) {
	if direct := user.Get("spec", "sandboxTemplateRef", "name").String(); direct != "" {
		names = append(names, direct)
	}
	for _, pool := range c.pools[user.Get("spec", "warmPoolRef", "name").String()] {
		if mayMeet(pool.namespace(), user.namespace()) {
			names = append(names, pool.Get("spec", "sandboxTemplateRef", "name").String())
		}
	}
	return names
}

// withoutTemplate returns the launch for a claim or a pool, which is dropped if its template is among the files.
func (c *Cluster) withoutTemplate(user object) *format.Workload {
	launch := format.Unread(user.kind+"/"+user.name(), format.Kubernetes, user.Position,
		"its SandboxTemplate is not among the files that were checked", "check the template and its pool with it")
	launch.Through = func(format.Missing) bool {
		return slices.ContainsFunc(c.templatesOf(user), func(name string) bool {
			return slices.ContainsFunc(c.templates[name], func(theirs string) bool {
				return mayMeet(theirs, user.namespace())
			})
		})
	}
	return launch
}

// claimsOn returns those that may be for a SandboxTemplate.
func (c *Cluster) claimsOn(template object) []object {
	if template.groupKind() != templateKind {
		return nil
	}
	claims := slices.Clone(c.claims[reference{"sandboxTemplateRef", template.name()}])
	for _, pool := range slices.Compact(slices.Sorted(slices.Values(c.poolsOf[template.name()]))) {
		claims = append(claims, c.claims[reference{"warmPoolRef", pool}]...)
	}
	return slices.DeleteFunc(claims, func(claim object) bool {
		return !mayMeet(claim.namespace(), template.namespace()) ||
			!slices.Contains(c.templatesOf(claim), template.name())
	})
}

// reference is the key with which a claim names a template or a pool, and that name.
type reference struct{ key, name string }

var harmlessInClaim = strings.Fields("warmPoolRef sandboxTemplateRef warmpool lifecycle env volumeClaimTemplates")

// claims is for what a SandboxClaim can add to a template's Pod. Most are made at run time, so what the template allows
// counts as well as what those among the files do.
func (d podDraft) claims() {
	claims := d.cluster.claimsOn(d.pod.owner)
	for _, each := range []struct {
		policy, key, what string
		rule              control.Rule
	}{
		{"envVarsInjectionPolicy", "env", "variable", control.SecretsUndeclared},
		{"volumeClaimTemplatesPolicy", "volumeClaimTemplates", "volume", control.MountsUndeclared},
	} {
		policy := d.pod.owner.Get("spec", each.policy)
		if d.pod.owner.groupKind() != templateKind || policy.String() == "" || policy.Text == "Disallowed" {
			continue // the controller refuses a claim that tries
		}
		fix := "write `" + each.policy + ": Disallowed` in the template"
		d.Add(control.Claims.Of(each.rule.Control()), verdict.Finding{
			Result: verdict.NotShown, Position: policy.Position, Fix: fix, About: []string{each.policy},
			Message: each.policy + " lets any SandboxClaim add or replace a " + each.what,
		})
		for _, claim := range claims {
			for _, item := range claim.Get("spec", each.key).Elements() {
				name := format.FirstSet(item.Get("name"), item.Get("metadata", "name")).String()
				d.Add(each.rule, verdict.Finding{
					Result: verdict.Fail, Position: item.Position, Fix: "remove it, and " + fix, About: []string{name},
					Message: "the SandboxClaim " + claim.name() + " adds the " + each.what + " " + name,
				})
			}
		}
	}
	for _, claim := range claims {
		for _, entry := range claim.Get("spec").Fields() {
			d.claimSetting(entry)
		}
	}
}

func (d podDraft) claimSetting(entry document.Entry) {
	switch key := entry.Key.Text; {
	case key == "additionalPodMetadata":
		for _, annotation := range entry.Value.Get("annotations").Fields() {
			d.Annotate(annotation.Key.Text, annotation.Value.Text, annotation.Key.Position)
		}
		if labels := entry.Value.Entry("labels"); len(labels.Value.Fields()) > 0 && len(d.cluster.policies.all) > 0 {
			d.Unmodelled(control.Network, "which NetworkPolicies a claim's labels bring", labels.Key.Position)
		}
	case strings.HasSuffix(key, "Resources"):
		d.Unmodelled(control.CPU, key, entry.Key.Position)
		d.Unmodelled(control.Memory, key, entry.Key.Position)
	case !slices.Contains(harmlessInClaim, key):
		d.Unmodelled(control.Capabilities, key, entry.Key.Position)
	}
}
