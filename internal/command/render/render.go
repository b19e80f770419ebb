// Package render prints a class in a platform's own form.
package render

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandvet/sandvet/internal/command/check"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/format"
	"github.com/sandvet/sandvet/internal/format/formats"
	"github.com/sandvet/sandvet/internal/profile/target"
	"github.com/sandvet/sandvet/internal/project"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Options say what to print.
type Options struct {
	Profile, Class, Form string
	JSON                 bool
	// Namespace, and files that describe the cluster, are for the forms of Kubernetes.
	Namespace string
	Context   []string
}

// Run returns the text, and what must be done before it can be used. It reads no kubeconfig.
func Run(ctx context.Context, options Options) (text []byte, warnings []string, err error) {
	if options.Form == formats.AdmissionPolicy {
		return policies(ctx, options)
	}
	draw, err := formats.As(options.Form)
	if err != nil {
		return nil, nil, err
	}
	class, err := project.ReadClass(options.Profile, options.Class)
	if err == nil && (options.Namespace != "" || options.Context != nil) {
		class, err = inCluster(class, options)
	}
	if err != nil {
		return nil, nil, err
	}
	text, err = draw(class, options.JSON)
	return text, formats.Warnings(options.Form, class), err
}

func inCluster(class *spec.Class, options Options) (*spec.Class, error) {
	if options.Form != format.Kubernetes {
		return nil, verdict.BadUsage("--namespace and --context mean nothing to --as "+options.Form, "remove them")
	}
	if options.Namespace != "" {
		placement := &target.Placement{}
		if err := placement.Settle(options.Namespace, ""); err != nil {
			return nil, err
		}
		class.Kubernetes.Namespace = placement.Namespace
	}
	found := formats.Read(formats.Request{Context: options.Context, Stream: strings.NewReader("")})
	if err := verdict.Problems(found.Inputs); err != nil {
		return nil, err
	}
	return found.Cluster.LessOverhead(*class)
}

// policies prints one for each class that has Pods, since classes that share a namespace need theirs together.
func policies(ctx context.Context, options Options) (text []byte, warnings []string, err error) {
	p, _, err := check.Open(ctx,
		project.Options{Profile: options.Profile, Class: options.Class, Context: options.Context})
	if err != nil {
		return nil, nil, err
	}
	placements, err := p.Placements(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := requireSound(p.Classes, placements); err != nil {
		return nil, nil, err
	}
	var documents [][]byte
	var objects []any
	for _, placement := range placements {
		name := placement.Class.Name
		if placement.Namespace == "" && options.Namespace == "" {
			warnings = append(warnings, "the class "+name+" names no namespace, so this holds every Pod in `default`; "+
				"name one with --namespace or `kubernetes.namespace`")
		}
		if options.Class != "" && placement.Neighbours != nil {
			warnings = append(warnings, fmt.Sprintf("this leaves Pods that are labelled %s to their own policies; "+
				"apply those too, or that label lets any Pod in", strings.Join(placement.Neighbours, " or ")))
		}
		if err := placement.Settle(options.Namespace, "default"); err != nil {
			return nil, nil, err
		}
		policy := placement.Policy(time.Now())
		rules, binding := policy.Objects()
		documents, objects = append(documents, policy.YAML()), append(objects, rules.Plain(), binding.Plain())
	}
	if options.JSON {
		text, err = document.JSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": objects})
		return text, warnings, err
	}
	return bytes.Join(documents, []byte("---\n")), warnings, nil
}

// requireSound keeps a weak or unpinned class from becoming a policy that holds Pods to nothing, or refuses them all.
func requireSound(classes []*project.Class, placements []*target.Placement) error {
	for _, class := range classes {
		if err := verdict.Problems(class.Inputs()); err != nil {
			return err
		}
		if !slices.ContainsFunc(placements, func(p *target.Placement) bool { return p.Class == class.Policy }) {
			continue
		}
		for _, outcome := range class.Subject.Controls {
			for _, finding := range outcome.Findings {
				if outcome.ID != verdict.BindingControl {
					return verdict.BadInput(finding.Position,
						"the class "+class.Name+" cannot be a policy yet: "+finding.Message, finding.Fix)
				}
			}
		}
	}
	if len(placements) == 0 {
		return verdict.BadUsage("there is no Pod to write a policy for",
			"give the class a Kubernetes target, or a key such as `kubernetes: {namespace: agents}`")
	}
	return nil
}
