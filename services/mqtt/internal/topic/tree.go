package topic

import "strings"

// A Tree holds values under names or under filters. The zero Tree is empty.
type Tree[V any] struct {
	value    *V
	children map[string]*Tree[V]
}

// Get returns the value under exactly this path, or nil.
func (t *Tree[V]) Get(path string) *V {
	for level := range strings.SplitSeq(path, "/") {
		if t = t.children[level]; t == nil {
			return nil
		}
	}
	return t.value
}

// Put sets the value under a path.
func (t *Tree[V]) Put(path string, value *V) {
	for level := range strings.SplitSeq(path, "/") {
		if t.children == nil {
			t.children = map[string]*Tree[V]{}
		}
		if t.children[level] == nil {
			t.children[strings.Clone(level)] = &Tree[V]{}
		}
		t = t.children[level]
	}
	t.value = value
}

// Delete removes the value under a path, and the branches that only it needed.
func (t *Tree[V]) Delete(path string) {
	level, rest, more := strings.Cut(path, "/")
	child := t.children[level]
	if child == nil {
		return
	}
	if more {
		child.Delete(rest)
	} else {
		child.value = nil
	}
	if child.value == nil && len(child.children) == 0 {
		delete(t.children, level)
	}
}

// Filters appends the values whose filters match a name.
func (t *Tree[V]) Filters(found []*V, name string) []*V {
	return t.filters(found, name, !reserved(name))
}

func (t *Tree[V]) filters(found []*V, name string, wildcards bool) []*V {
	level, rest, more := strings.Cut(name, "/")
	next := [2]*Tree[V]{t.children[level]}
	if wildcards {
		found, next[1] = t.children["#"].appendValue(found), t.children["+"]
	}
	for _, child := range next {
		if child != nil && more {
			found = child.filters(found, rest, true)
		} else if child != nil {
			found = child.children["#"].appendValue(child.appendValue(found))
		}
	}
	return found
}

// Names appends the values whose names match a filter, in no order.
func (t *Tree[V]) Names(found []*V, filter string) []*V { return t.names(found, filter, true) }

func (t *Tree[V]) names(found []*V, filter string, top bool) []*V {
	level, rest, more := strings.Cut(filter, "/")
	if level == "#" {
		found, rest, more = t.appendValue(found), "#", true
	}
	visit := func(child *Tree[V]) {
		if child != nil && more {
			found = child.names(found, rest, false)
		} else {
			found = child.appendValue(found)
		}
	}
	if !wild(level) {
		visit(t.children[level])
		return found
	}
	for name, child := range t.children {
		if !top || !reserved(name) {
			visit(child)
		}
	}
	return found
}

func (t *Tree[V]) appendValue(found []*V) []*V {
	if t == nil || t.value == nil {
		return found
	}
	return append(found, t.value)
}
