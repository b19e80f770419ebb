package kubernetes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// named is an expression, with a variable's name or a validation's message.
type named struct{ Name, Expression string }

// quote returns a string of CEL, which has Go's escapes.
func quote(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return "'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}

func list(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = quote(text)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func double(number float64) string {
	text := strconv.FormatFloat(number, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

// amount reads an optional quantity. CEL cannot sum quantities, and asInteger fails on 500m, so it is a double.
func amount(optional string) string {
	return "quantity(" + optional + ".orValue('0')).asApproximateFloat()"
}

func indent(text string) string { return "\n  " + strings.ReplaceAll(text, "\n", "\n  ") }

// celSelects is true of a Pod that any of the NetworkPolicies selects.
func celSelects(policies []NetworkPolicy) string {
	var either []string
	for _, policy := range policies {
		var all []string
		for _, each := range policy.Selector {
			key := quote(each.Key)
			has := key + " in variables.labels"
			listed := fmt.Sprintf("%s && variables.labels[%s] in %s", has, key, list(each.Values))
			all = append(all, map[string]string{
				"In": listed, "NotIn": "!(" + listed + ")", "Exists": has, "DoesNotExist": "!(" + has + ")",
			}[each.Operator])
		}
		if slices.Contains(all, "") {
			continue // the API server stores no policy with another operator
		} else if all == nil {
			return "true"
		}
		either = append(either, strings.Join(all, " && "))
	}
	if either == nil {
		return "false"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(either))), " ||\n")
}

// security reads a field of the container's securityContext, or else of the Pod's.
func security(field string) string {
	return "c.?securityContext.?" + field + "\n  .or(variables.pod.?securityContext.?" + field + ")"
}
