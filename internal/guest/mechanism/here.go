package mechanism

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/sandvet/sandvet/internal/verdict"
)

// Here surveys the sandbox that this process is in, and adds what was found of a wrapper.
func Here(ctx context.Context, ofWrapper []verdict.Mechanism) ([]verdict.Subject, error) {
	results := Survey(ctx)
	if results == nil {
		return nil, verdict.HostCannot("these mechanisms belong to Linux", "run this inside the sandbox")
	}
	results = append(results, ofWrapper...)
	return []verdict.Subject{Subject(fmt.Sprintf("here, as uid %d", os.Geteuid()), results)}, ctx.Err()
}

// Subject returns one column of a survey.
func Subject(name string, results []verdict.Mechanism) verdict.Subject {
	return verdict.Subject{
		Name: name, Status: verdict.Surveyed, Mechanisms: results,
		Controls: []verdict.Control{}, Mutations: []verdict.Mutation{}, Fixtures: []verdict.Fixture{},
	}
}

// Printer returns what writes a survey in this format. The guest shares it, and so cannot use package report.
func Printer(format string) (func(to io.Writer, subjects []verdict.Subject) error, error) {
	render := map[string]func([]verdict.Subject) string{"text": Text, "markdown": Markdown, "json": asJSON}[format]
	if render == nil {
		return nil, verdict.BadUsage(fmt.Sprintf("a survey has no format %q", format), "use text, json or markdown")
	}
	return func(to io.Writer, subjects []verdict.Subject) error {
		_, err := io.WriteString(to, render(subjects))
		return err
	}, nil
}

func asJSON(subjects []verdict.Subject) string {
	data, _ := json.MarshalIndent(struct { // plain data
		Schema   string            `json:"schema"`
		Status   verdict.Status    `json:"status"`
		Time     time.Time         `json:"time"`
		Subjects []verdict.Subject `json:"subjects"`
	}{verdict.ReportSchema, verdict.Surveyed, time.Now().UTC().Truncate(time.Second), subjects}, "", "  ")
	return string(data) + "\n"
}
