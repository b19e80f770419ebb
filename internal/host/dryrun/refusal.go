package dryrun

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/host/kubeapi"
)

// The status code does not say who refused a request: a policy, RBAC and a full quota can all give 403. So this goes by
// the server's own words, from their start, where no policy's message can stand.
var (
	forbidden  = regexp.MustCompile(`^pods (?:"[^"]*" )?is forbidden: `)
	byPolicy   = regexp.MustCompile(`^ValidatingAdmissionPolicy '([^']+)' with binding '[^']+' denied request: `)
	byWebhook  = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)
	byStandard = regexp.MustCompile(`^violates PodSecurity "([^"]+)": `)
	byRange    = regexp.MustCompile(`^\[?(?:(maximum|minimum) (\S+) usage|(\S+) max limit to request ratio) per `)
	// A minimum or a ratio bounds nothing, but does refuse a limit that is missing.
	isMissing   = regexp.MustCompile(`(?i)no (request|limit) is specified|(request|limit) is 0(,|]|$)`)
	byQuota     = regexp.MustCompile(`^failed quota: (\S+): must specify (?:limits\.|requests\.)?(\w+)`)
	noRight     = regexp.MustCompile(`^User ".*" cannot \w+ resource `)
	noSuchClass = regexp.MustCompile(`^pod rejected: RuntimeClass "[^"]+" not found`)
	// A policy that fails closed denies whatever it cannot evaluate, which shows nothing about what it would allow.
	policyError = regexp.MustCompile(`resulted in error|compilation (error|failed)|failed to configure|` +
		`cost (budget|limit)|internal error|validation failed due to`)
)

// refusal is why a request failed.
type refusal struct {
	// by names the admission that refused it. It is empty for any other failure, and then cause names that.
	by, cause string
	// said is the rest of the server's message.
	said string
	// controls, if set, are the only ones that the refusal can be about.
	controls []string
}

// The causes of a failure that is no refusal.
const (
	causeRight   = "this user lacks a right"
	causeSchema  = "the API server's schema rejects it"
	causeGone    = "the API server has no such thing"
	causeCEL     = "a policy could not be evaluated"
	causeQuota   = "a quota is full"
	causeWebhook = "a webhook gave no answer"
	causeOther   = "it failed, and not by a refusal that sandvet knows"
)

const policyKind = "ValidatingAdmissionPolicy"

func refusalOf(response *kubeapi.Response) refusal {
	said := forbidden.ReplaceAllString(response.Status.Message, "")
	if response.Code < http.StatusBadRequest || response.Code >= http.StatusInternalServerError {
		if strings.Contains(said, "webhook") {
			return refusal{cause: causeWebhook, said: said}
		}
		return refusal{cause: causeOther, said: said}
	}
	if found, is := byAdmission(said); is {
		return found
	}
	found := refusal{cause: causeOther, said: said}
	switch details := response.Status.Details; {
	case noRight.MatchString(said):
		found.cause = causeRight
	case strings.HasPrefix(said, "exceeded quota"):
		found.cause = causeQuota
	case strings.HasPrefix(said, policyKind):
		found.cause = causeCEL
	case response.Code == http.StatusNotFound:
		found.cause = causeGone
	case response.Code != http.StatusUnprocessableEntity || details == nil:
		if response.Code == http.StatusBadRequest && strings.Contains(said, "cannot be handled as a Pod") {
			found.cause = causeSchema
		}
	// The server's --allow-privileged=false is a policy, though it is the schema that applies it.
	case len(details.Causes) == 1 && strings.HasSuffix(details.Causes[0].Field, ".privileged") &&
		strings.HasSuffix(said, "disallowed by cluster policy"):
		return refusal{by: "the API server's --allow-privileged=false", said: said, controls: []string{"capabilities"}}
	default:
		found.cause = causeSchema
	}
	return found
}

func byAdmission(said string) (refusal, bool) {
	for _, each := range []struct {
		pattern *regexp.Regexp
		kind    string
	}{{byPolicy, policyKind}, {byWebhook, "webhook"}, {byStandard, "PodSecurity"}} {
		if match := each.pattern.FindStringSubmatch(said); match != nil {
			found := refusal{by: each.kind + " " + match[1], said: strings.TrimLeft(said[len(match[0]):], ": ")}
			return found, each.kind != policyKind || !policyError.MatchString(found.said)
		}
	}
	if match := byRange.FindStringSubmatch(said); match != nil {
		found := refusal{by: "LimitRange", said: said, controls: []string{match[2] + match[3]}}
		if match[1] != "maximum" && !isMissing.MatchString(said) {
			found.controls[0] = ""
		}
		return found, true
	} else if match := byQuota.FindStringSubmatch(said); match != nil {
		return refusal{by: "ResourceQuota " + match[1], said: said, controls: match[2:]}, true
	} else if noSuchClass.MatchString(said) {
		return refusal{by: "RuntimeClass admission", said: said, controls: []string{"runtime"}}, true
	}
	return refusal{}, false
}

// isAbout keeps a LimitRange that dislikes an added container's size from being credited for what that container does.
func (r refusal) isAbout(controls []string) bool {
	return r.controls == nil || slices.Contains(controls, r.controls[0])
}

// fix is the next step after a failure that is no refusal.
func (r refusal) fix() string {
	switch r.cause {
	case causeRight:
		return "grant it; docs/kubernetes.md lists the rights"
	case causeCEL:
		return "repair that policy's expression"
	case causeQuota:
		return "check again when the quota has room for one more Pod"
	case causeWebhook:
		return "bring the webhook back, and check again"
	default:
		return "remove that obstacle, and check again"
	}
}
