package dryrun

import (
	"context"

	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
	"github.com/sandvet/sandvet/internal/verdict"
)

// Accepted is the unedited Pod as its cluster returned it, for a run that is about to launch it.
type Accepted struct {
	// Subject has a ClusterProblem if the Pod was not accepted after all.
	Subject  verdict.Subject
	Returned []byte

	trial *trial
}

// Accept sends no edit.
func Accept(ctx context.Context, request Request) (*Accepted, error) {
	t := newTrial(request)
	t.isLaunched = true
	subject, err := t.baseline(ctx)
	if err != nil {
		return nil, err
	}
	subject.ClusterProblem, subject.Cluster = subject.Cluster.Problem, nil
	return &Accepted{subject, t.base.Returned.JSON(), t}, nil
}

// WithPids judges the Pod again, for a node that gives it this ceiling.
func (a *Accepted) WithPids(limit int64) verdict.Subject {
	onNode := *a.trial
	onNode.cluster = onNode.cluster.WithPids(limit)
	subject, _ := onNode.judge(a.Returned) // it has been judged once
	return subject
}

// Read judges another Pod that came back from the same cluster, and returns the spec of its first container.
func (a *Accepted) Read(returned []byte) (*spec.Spec, verdict.Subject) {
	// The caller has decoded it.
	root, _ := document.FromJSON(returned)
	subject, _ := a.trial.judge(returned)
	return a.trial.source.In(a.trial.cluster, root).Specs()[0], subject
}
