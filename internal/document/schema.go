package document

import "strings"

// CheckSchema refuses a document whose "schema" is not the given one, such as "sandvet.lock/v1".
func (n *Node) CheckSchema(want, what, fix string) error {
	schema := n.Get("schema")
	family, _, _ := strings.Cut(want, "/")
	switch {
	case n.Kind == Null:
		return n.Errorf(fix, "the file is empty")
	case schema == nil || !strings.HasPrefix(schema.Text, family+"/"):
		return n.Errorf(fix, "this is not %s: it does not have \"schema\": %q", what, want)
	case schema.Text != want:
		return schema.Errorf("use the sandvet release that wrote it, or a later one", "this release reads %s, not %q",
			want, schema.Text)
	}
	return nil
}
