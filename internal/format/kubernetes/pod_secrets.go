package kubernetes

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

func (d podDraft) environment() {
	for _, variable := range d.list(d.container.Get("env")) {
		name, from := variable.Get("name").String(), d.section(variable.Get("valueFrom"))
		switch {
		case !from.IsSet():
			d.AddVariable(name+"="+strings.ReplaceAll(variable.Get("value").String(), "$$", "$"), variable.Position)
		case format.FirstSet(from.Get("fieldRef"), from.Get("resourceFieldRef"), from.Get("configMapKeyRef")) != nil:
			d.AddVariable(name+"="+format.FromOutside, variable.Position) // no class can declare that value
		default:
			d.Fail(control.SecretsReferenced, variable.Position, name+" is read from a secret", name,
				from.Get("secretKeyRef", "name").String())
		}
	}
	for _, from := range d.list(d.container.Get("envFrom")) {
		name := format.FirstSet(from.Get("secretRef"), from.Get("configMapRef")).Get("name").String()
		d.Fail(control.SecretsReferenced, from.Position, "the task gets every variable in "+name, name)
	}
	d.CheckImageVariables(format.ImageEnv(d.image))
	if linked, isSet := d.flag(d.pod.spec.Get("enableServiceLinks")); linked || !isSet {
		const message = "the task gets variables with the address of each Service in its namespace"
		d.Note(control.Secrets, message) // with no class, any variable passes that is no credential
		d.AddFor(func(*spec.Class) bool { return true }, control.SecretsServiceLinks, verdict.Finding{
			Result: verdict.Fail, Position: d.atPod("enableServiceLinks"), Message: message,
			About: []string{"enableServiceLinks"},
		})
	}
}

func (p *pod) account() string {
	return cmp.Or(p.spec.Get("serviceAccountName").String(), p.spec.Get("serviceAccount").String(), "default")
}

func (d podDraft) token() {
	mounted, isSet := d.flag(d.pod.spec.Get("automountServiceAccountToken"))
	if !isSet {
		mounted = d.pod.owner.groupKind() != templateKind &&
			!d.cluster.withholdsToken(d.pod.owner.namespace(), d.pod.account(), d.pod.owner.Position.File)
	}
	if mounted || slices.ContainsFunc(d.pod.spec.Get("volumes").Elements(), isTokenVolume) {
		d.Fail(control.SecretsToken, d.atPod("automountServiceAccountToken"),
			"the task gets a service-account token for the cluster's API", "service-account-token")
	}
}

// isTokenVolume matches the one that the API server adds for the service account, which token reports.
func isTokenVolume(volume *document.Node) bool {
	isOther := func(source *document.Node) bool {
		return format.FirstSet(source.Get("serviceAccountToken"), source.Get("configMap"),
			source.Get("downwardAPI")) == nil
	}
	return strings.HasPrefix(volume.Get("name").String(), tokenVolumePrefix) && kindOfVolume(volume) == "projected" &&
		!slices.ContainsFunc(volume.Get("projected", "sources").Elements(), isOther)
}

// tokenVolumePrefix starts that volume's name.
const tokenVolumePrefix = "kube-api-access-"

func (d podDraft) secretsIn(volume *document.Node) {
	if secret := volume.Get("secret"); secret.IsSet() {
		d.AddSecret(secret.Get("secretName").String(), volume.Position)
	}
	if volume.Get("csi", "driver").String() == "secrets-store.csi.k8s.io" {
		d.AddSecret("volume "+volume.Get("name").String(), volume.Position)
	}
	for _, source := range d.list(volume.Get("projected", "sources")) {
		if secret := source.Get("secret"); secret.IsSet() {
			d.AddSecret(secret.Get("name").String(), source.Position)
		} else if format.FirstSet(source.Get("serviceAccountToken"), source.Get("podCertificate")) != nil {
			d.Fail(control.SecretsReferenced, source.Position, "the task gets a credential of its service account",
				"service-account-token")
		}
	}
}

func (f *podFixer) secrets() {
	// A Pod that names its account, or asks for the token, means to use it.
	if f.Has(control.SecretsToken) && format.FirstSet(f.spec.Get("automountServiceAccountToken"),
		f.spec.Get("serviceAccountName"), f.spec.Get("serviceAccount")) == nil {
		f.set(control.Secrets, f.atSpec.To("automountServiceAccountToken"), false)
	}
	if f.Has(control.SecretsServiceLinks) {
		f.set(control.Secrets, f.atSpec.To("enableServiceLinks"), false)
	}
}

var secretRules = []rule{
	{checks: of(control.SecretsToken), says: "automountServiceAccountToken must be false",
		holds: "variables.tokens == []"},
	{checks: of(control.SecretsReferenced), says: "no volume may hold a secret or a token",
		loops: over(volumes), holds: "!(v.name in variables.credentials)",
		excuses: sameName("v.?secret.?secretName.orValue('')"), like: likeSecretVolume},
	{checks: of(control.SecretsUndeclared, control.SecretsReferenced),
		says:  "only the class's variables are allowed, with its values",
		loops: each("e", "env"),
		holds: "!has(e.valueFrom) && e.name in variables.env &&\n" +
			"variables.env[e.name] == e.?value.orValue('').replace('$$', '$')",
		excuses: func(names []string) string {
			secret := append(slices.Clone(names), "")[1]
			return "e.name == " + quote(names[0]) + " && e.?valueFrom.?secretKeyRef.?name.orValue('') == " +
				quote(secret)
		}},
	{checks: of(control.SecretsReferenced), says: "envFrom is not allowed",
		loops: each("e", "envFrom"), holds: "false", like: likeEnvFrom,
		excuses: sameName("e.?secretRef.or(e.?configMapRef).?name.orValue('')")},
	{checks: of(control.SecretsServiceLinks), says: "enableServiceLinks must be false",
		holds: "!variables.pod.?enableServiceLinks.orValue(true)"},
	annotationRule(control.Secrets),
}

// likeSecretVolume keeps a Secret to the paths that it is mounted on. A waived variable of that name is no volume.
func likeSecretVolume(spec *document.Node, names []string) string {
	var paths []string
	for _, mount := range inContainers(spec, "volumeMounts") {
		volume := format.Named(spec.Get("volumes").Elements(), mount.Get("name").String(), "name")
		if volume.Get("secret", "secretName").String() == names[0] {
			paths = append(paths, mount.Get("mountPath").String())
		}
	}
	if paths == nil {
		return ""
	}
	return everyMountOf("m.mountPath in " + list(paths))
}

// likeEnvFrom tells a ConfigMap from a Secret of the same name.
func likeEnvFrom(spec *document.Node, names []string) string {
	var kinds []string
	for _, from := range inContainers(spec, "envFrom") {
		for _, kind := range []string{"configMapRef", "secretRef"} {
			if from.Get(kind, "name").String() == names[0] {
				kinds = append(kinds, "has(e."+kind+")")
			}
		}
	}
	return anyOf(kinds)
}
