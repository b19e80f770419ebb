package kubernetes

import (
	"slices"
	"strings"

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
	launch.Through = func([]verdict.Input) bool {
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
	return slices.DeleteFunc(slices.Clone(c.claims), func(claim object) bool {
		return !mayMeet(claim.namespace(), template.namespace()) ||
			!slices.Contains(c.templatesOf(claim), template.name())
	})
}

var harmlessInClaim = strings.Fields("warmPoolRef sandboxTemplateRef warmpool lifecycle env volumeClaimTemplates")

// claims is for what a SandboxClaim can add to a template's Pod. Most are made at run time, so what the template allows
// counts as well as what those among the files do.
func (d podDraft) claims() {
	claims := d.cluster.claimsOn(d.pod.owner)
	for _, each := range []struct{ policy, key, control, rule, what string }{
		{"envVarsInjectionPolicy", "env", "secrets", "undeclared", "variable"},
		{"volumeClaimTemplatesPolicy", "volumeClaimTemplates", "mounts", "undeclared", "volume"},
	} {
		policy := d.pod.owner.Get("spec", each.policy)
		if d.pod.owner.groupKind() != templateKind || policy.String() == "" || policy.Text == "Disallowed" {
			continue // the controller refuses a claim that tries
		}
		fix := "write `" + each.policy + ": Disallowed` in the template"
		remark := d.Remark(verdict.NotShown, each.control+"/claims", policy.Position,
			each.policy+" lets any SandboxClaim add or replace a "+each.what)
		remark.Fix, remark.About = fix, []string{each.policy}
		for _, claim := range claims {
			for _, item := range claim.Get("spec", each.key).Elements() {
				name := format.FirstSet(item.Get("name"), item.Get("metadata", "name")).String()
				remark := d.Remark(verdict.Fail, each.control+"/"+each.rule, item.Position,
					"the SandboxClaim "+claim.name()+" adds the "+each.what+" "+name)
				remark.Fix, remark.About = "remove it, and "+fix, []string{name}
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
			d.Unmodelled("network", "which NetworkPolicies a claim's labels bring", labels.Key.Position)
		}
	case strings.HasSuffix(key, "Resources"):
		d.Unmodelled("cpu", key, entry.Key.Position)
		d.Unmodelled("memory", key, entry.Key.Position)
	case !slices.Contains(harmlessInClaim, key):
		d.Unmodelled("capabilities", key, entry.Key.Position)
	}
}
