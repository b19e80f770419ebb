package profile

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandvet/sandvet/internal/check"
	"github.com/sandvet/sandvet/internal/check/control"
	"github.com/sandvet/sandvet/internal/check/mutation"
	"github.com/sandvet/sandvet/internal/document"
	"github.com/sandvet/sandvet/internal/spec"
)

type writtenMutation struct {
	ID       string         `json:"id"`
	Set      *document.Node `json:"set"`
	DeniedBy []string       `json:"denied-by"`
}

// The ID of a mutation or a denial becomes the name of a file and of a Go function.
var ownID = regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)

func isOwnID(id string) bool { return ownID.MatchString(id) && len(id) <= 63 }

func (c *Class) setMutations(w *writtenClass) error {
	for i, written := range w.Mutations {
		at := fmt.Sprintf("/mutations/%d", i)
		switch {
		case !isOwnID(written.ID):
			return c.errorf(at+"/id", "use up to 63 lower-case letters, digits and single dashes, such as big-memory",
				"%q cannot be the id of a mutation", written.ID)
		case c.isTaken(written.ID):
			return c.errorf(at+"/id", "choose another id", "there is already a mutation called %s", written.ID)
		case written.Set == nil || len(written.Set.Entries) == 0:
			return c.errorf(at+"/set", "add an edit, such as `set: {/oci/root/readonly: false}`",
				"the mutation %s edits nothing", written.ID)
		case len(written.DeniedBy) == 0:
			return c.errorf(at+"/denied-by", "list them, such as `denied-by: [memory]`",
				"the mutation %s does not say which controls deny it", written.ID)
		}
		for j, id := range written.DeniedBy {
			if _, known := control.Find(id); !known {
				return c.errorf(fmt.Sprintf("%s/denied-by/%d", at, j), document.Suggest(id, control.IDs()),
					"there is no control %q", id)
			}
		}
		edits, err := c.decodeEdits(written.Set)
		if err != nil {
			return err
		}
		c.Mutations = append(c.Mutations, mutation.Mutation{
			ID: written.ID, Does: "is the profile's own", DeniedBy: written.DeniedBy, Position: c.Locate(at),
			Edits: func(*spec.Spec) []mutation.Edit { return edits },
		})
	}
	return nil
}

// isTaken leaves out the mutations of later revisions, so that an upgrade never makes a profile invalid.
func (c *Class) isTaken(id string) bool {
	return slices.ContainsFunc(c.AllMutations(), func(m mutation.Mutation) bool {
		return m.ID == id && m.Since <= check.First
	})
}

// decodeEdits tries each edit at once, so that a mistyped pointer is reported where it was written.
func (c *Class) decodeEdits(set *document.Node) ([]mutation.Edit, error) {
	const fix = "use a JSON pointer into what `sandvet render` prints, such as /oci/root/readonly"
	var edits []mutation.Edit
	for _, entry := range set.Entries {
		if !strings.HasPrefix(entry.Key.Text, "/") {
			return nil, entry.Key.Errorf(fix, "%q does not start with a slash", entry.Key.Text)
		}
		edit := mutation.Remove(entry.Key.Text)
		if entry.Value.Kind != document.Null {
			value, err := json.Marshal(entry.Value.Plain())
			if err != nil {
				return nil, entry.Value.Errorf("write a finite number", "JSON cannot hold this value")
			}
			edit = mutation.Set(entry.Key.Text, string(value))
		}
		edits = append(edits, edit)
		if _, err := mutation.Apply(c.Spec(), edits); err != nil {
			return nil, entry.Key.Errorf(fix, "%v", err)
		}
	}
	return edits, nil
}
