package document

// mapBuilder refuses a key that is given twice, and resolves merge keys: a map's own keys win.
type mapBuilder struct {
	node   *Node
	seen   map[string]bool
	merged []*Node
}

func newMapBuilder(node *Node) *mapBuilder {
	node.Kind = Map
	return &mapBuilder{node: node, seen: map[string]bool{}}
}

func (m *mapBuilder) add(key, value *Node, isMergeKey bool) error {
	switch {
	case isMergeKey && value.Kind == List:
		m.merged = append(m.merged, value.Items...)
	case isMergeKey:
		m.merged = append(m.merged, value)
	case key.Kind != Scalar:
		return key.Errorf("write it as text, in quotes if need be", "this key is not plain text")
	case m.seen[key.Text]:
		return key.Errorf("keep only one of the two", "the key %q is given twice", key.Text)
	default:
		m.seen[key.Text] = true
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
			if !m.seen[entry.Key.Text] {
				m.seen[entry.Key.Text] = true
				m.node.Entries = append(m.node.Entries, entry)
			}
		}
	}
	return m.node, nil
}
