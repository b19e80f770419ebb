package document

// mapBuilder refuses a key that is given twice, and resolves merge keys: a map's own keys win.
type mapBuilder struct {
	node *Node
	// seen is kept only for a large map. Most have a few keys, which are quicker to look through.
	seen   map[string]bool
	merged []*Node
	// takesRepeats lets a key be given twice with the same plain value.
	takesRepeats bool
}

func newMapBuilder(node *Node) *mapBuilder {
	node.Kind = Map
	return &mapBuilder{node: node}
}

func (m *mapBuilder) has(key string) bool {
	const few = 16
	if len(m.node.Entries) <= few {
		return m.node.Entry(key).Key != nil
	} else if m.seen == nil {
		m.seen = map[string]bool{}
	}
	for _, entry := range m.node.Entries[len(m.seen):] {
		m.seen[entry.Key.Text] = true
	}
	return m.seen[key]
}

func (m *mapBuilder) add(key, value *Node, isMergeKey bool) error {
	switch {
	case isMergeKey && value.Kind == List:
		m.merged = append(m.merged, value.Items...)
	case isMergeKey:
		m.merged = append(m.merged, value)
	case key.Kind != Scalar:
		return key.Errorf("write it as text, in quotes if need be", "this key is not plain text")
	// Helm often gives a label twice. With one value, no parser that takes the file can read it another way.
	case m.takesRepeats && value.Kind == Scalar && m.has(key.Text) && m.node.Get(key.Text).Kind == Scalar &&
		m.node.Get(key.Text).Text == value.Text:
	case m.has(key.Text):
		return key.Errorf("keep only one of the two", "the key %q is given twice", key.Text)
	default:
		m.node.Entries = append(m.node.Entries, Entry{key, value})
	}
	return nil
}

func (m *mapBuilder) finish() (*Node, error) {
	for _, source := range m.merged {
		if source.Kind != Map {
			return nil, source.Errorf("point << at a map", "only maps can be merged")
		}
		for _, entry := range source.Entries {
			if !m.has(entry.Key.Text) {
				m.node.Entries = append(m.node.Entries, entry)
			}
		}
	}
	return m.node, nil
}
