// Package layout computes the hashes that stamps are made of. The generator
// builds them into code; tools that work from a schema feed them to a stamps.Stamper.
package layout

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/opscast/opscast/idl"
)

// Hasher remembers what it has worked out, so that hashing a whole schema takes
// linear time. The zero value is ready. It is not safe for concurrent use.
type Hasher struct {
	enums map[*idl.Enum]uint32
	nodes map[*idl.Class]*node
	stack []*idl.Class
}

// node is a class in Tarjan's search for groups: classes that reach each other
// through their bases and version 0 fields. A group has one hash, since none of
// its members can be hashed before the others.
type node struct {
	index, low int
	done       bool
	group      uint32
}

// Class returns the hash of c's own fields at a version. It covers their names,
// types and order, and the enums and classes that they use, at version 0.
func (h *Hasher) Class(c *idl.Class, version int) uint32 {
	for _, f := range c.Fields {
		if f.Type.Class != nil && f.PresentAt(version) {
			h.visit(f.Type.Class)
		}
	}
	return hash("class " + name(c) + "\n" + h.fields(c, version))
}

// Enum returns the hash of an enum. For one at file level, it is also the hash of its object.
func (h *Hasher) Enum(e *idl.Enum) uint32 {
	if sum, ok := h.enums[e]; ok {
		return sum
	}
	var text strings.Builder
	text.WriteString("enum")
	if e.Class == nil {
		text.WriteString(" " + e.FullName)
	}
	for _, m := range e.Members {
		text.WriteString("\n" + m.Name)
	}
	if h.enums == nil {
		h.enums = map[*idl.Enum]uint32{}
	}
	h.enums[e] = hash(text.String() + "\n")
	return h.enums[e]
}

func hash(text string) uint32 {
	sum := sha256.Sum256([]byte(text))
	return binary.BigEndian.Uint32(sum[:])
}

func name(c *idl.Class) string { return cmp.Or(c.WireName, c.FullName) }

func (h *Hasher) fields(c *idl.Class, version int) string {
	var text strings.Builder
	for _, f := range c.Fields {
		if f.PresentAt(version) {
			text.WriteString(h.typeText(f.Type) + " " + f.Name + "\n")
		}
	}
	return text.String()
}

func (h *Hasher) typeText(t idl.Type) string {
	elem := t.Elem().String()
	brackets := strings.TrimPrefix(t.String(), elem)
	switch {
	case t.Virtual:
		elem = "virtual " + h.reference(t.Class)
	case t.Class != nil:
		elem = h.reference(t.Class)
	case t.Enum != nil:
		elem = fmt.Sprintf("enum#%08x", h.Enum(t.Enum))
	}
	return elem + brackets
}

// reference names a visited class, with the hash of its group unless that is the one being hashed.
func (h *Hasher) reference(c *idl.Class) string {
	if n := h.nodes[c]; n.done {
		return fmt.Sprintf("%s#%08x", name(c), n.group)
	}
	return name(c)
}

func (h *Hasher) visit(c *idl.Class) *node {
	if n := h.nodes[c]; n != nil {
		return n
	}
	if h.nodes == nil {
		h.nodes = map[*idl.Class]*node{}
	}
	n := &node{index: len(h.nodes), low: len(h.nodes)}
	h.nodes[c] = n
	bottom := len(h.stack)
	h.stack = append(h.stack, c)
	for _, used := range uses(c) {
		if m := h.visit(used); !m.done {
			n.low = min(n.low, m.low)
		}
	}
	if n.low == n.index {
		h.finish(h.stack[bottom:])
		h.stack = h.stack[:bottom]
	}
	return n
}

func uses(c *idl.Class) (used []*idl.Class) {
	if c.Base != nil {
		used = append(used, c.Base)
	}
	for _, f := range c.Fields {
		if f.Type.Class != nil && f.PresentAt(0) {
			used = append(used, f.Type.Class)
		}
	}
	return used
}

func (h *Hasher) finish(group []*idl.Class) {
	slices.SortFunc(group, func(a, b *idl.Class) int { return cmp.Compare(name(a), name(b)) })
	var text strings.Builder
	for _, c := range group {
		text.WriteString("class " + name(c))
		if c.Base != nil {
			text.WriteString(" extends " + h.reference(c.Base))
		}
		text.WriteString("\n" + h.fields(c, 0))
	}
	sum := hash(text.String())
	for _, c := range group {
		h.nodes[c].done, h.nodes[c].group = true, sum
	}
}
