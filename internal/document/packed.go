package document

import (
	"encoding/binary"
	"slices"
	"sync"
)

// Packed is a tree from one file in a tenth of the memory, for one that must be kept until thousands more are read.
// Without it, a check of 10,000 Pods takes 490 MiB, and the target is 300.
type Packed struct {
	file string
	// shape has five numbers for each node, in the order of writing, and texts all their texts end to end.
	shape []byte
	texts string
	// typed holds, by the node's index, each Typed that is not just its text.
	typed map[int]any
	nodes int
}

// bareBit is beside every Kind.
const bareBit = 8

// Pack is for a tree that Ambiguous has been asked about. What aliases share is written out each time.
func (n *Node) Pack() *Packed {
	p := &Packed{file: n.Position.File}
	const usual = 1 << 10
	texts := make([]byte, 0, usual)
	p.shape = make([]byte, 0, usual)
	var add func(n *Node)
	add = func(n *Node) {
		if text, isText := n.Typed.(string); n.Kind == Scalar && (!isText || text != n.Text) {
			if p.typed == nil {
				p.typed = map[int]any{}
			}
			p.typed[p.nodes] = n.Typed
		}
		kind := int(n.Kind)
		if n.Bare {
			kind |= bareBit
		}
		for _, number := range [...]int{
			kind, n.Position.Line, n.Position.Column, len(n.Text), len(n.Items) + len(n.Entries),
		} {
			p.shape = binary.AppendUvarint(p.shape, uint64(number))
		}
		p.nodes, texts = p.nodes+1, append(texts, n.Text...)
		for _, item := range n.Items {
			add(item)
		}
		for _, entry := range n.Entries {
			add(entry.Key)
			add(entry.Value)
		}
	}
	add(n)
	p.texts, p.shape = string(texts), slices.Clone(p.shape)
	return p
}

// Unpack returns a new copy of the tree.
func (p *Packed) Unpack() *Node { return p.unpackInto(make([]Node, p.nodes)) }

var spareNodes = sync.Pool{New: func() any { return new([]Node) }}

// Borrow is Unpack for a caller that keeps no node, so that the next can use the same memory.
func (p *Packed) Borrow(use func(root *Node)) {
	nodes := spareNodes.Get().(*[]Node)
	defer spareNodes.Put(nodes)
	*nodes = slices.Grow((*nodes)[:0], p.nodes)[:p.nodes]
	clear(*nodes)
	use(p.unpackInto(*nodes))
}

func (p *Packed) unpackInto(nodes []Node) *Node {
	shape, texts, used := p.shape, p.texts, 0
	// A node is a key or a value once at most, so there is room here for every map.
	entries := make([]Entry, p.nodes/2)
	number := func() int {
		value, size := binary.Uvarint(shape)
		shape = shape[size:]
		return int(value)
	}
	var next func() *Node
	next = func() *Node {
		n := &nodes[used]
		kind := number()
		n.Kind, n.Bare = Kind(kind&^bareBit), kind&bareBit != 0
		n.Position.File, n.Position.Line, n.Position.Column = p.file, number(), number()
		length, children := number(), number()
		n.Text, texts = texts[:length], texts[length:]
		if typed, other := p.typed[used]; other {
			n.Typed = typed
		} else if n.Kind == Scalar {
			n.Typed = n.Text
		}
		used++
		if n.Kind == Map && children > 0 {
			n.Entries, entries = entries[:0:children], entries[children:]
		}
		for range children {
			if n.Kind == List {
				n.Items = append(n.Items, next())
			} else {
				n.Entries = append(n.Entries, Entry{next(), next()})
			}
		}
		return n
	}
	return next()
}
