package report

import (
	"testing"

	"gotest.tools/v3/assert"
	is "gotest.tools/v3/assert/cmp"

	"github.com/sandvet/sandvet/fixtures"
	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/verdict"
)

func TestAnOlderRevisionDoesNotExcuseUserNamespaces(t *testing.T) {
	subject := &verdict.Subject{Engine: "oci", UserNamespaces: true}
	assert.Check(t, is.Contains(requiredOf(subject, nil, check.First, nil).Fixtures, fixtures.UserNamespaceID))
}
