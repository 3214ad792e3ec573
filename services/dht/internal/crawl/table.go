package crawl

import "github.com/opscast/opscast/services/dht/internal/krpc"

const tableBits = 14

// A table remembers nodes that answered, evenly over the key space, so that a lookup
// starts near its target. Each prefix of an id has one slot, for the latest.
type table struct {
	slots [1 << tableBits]krpc.Node
	known int
}

func slotOf(id krpc.ID) int { return (int(id[0])<<8 | int(id[1])) >> (16 - tableBits) }

func (t *table) add(node krpc.Node) {
	slot := &t.slots[slotOf(node.ID)]
	if slot.Addr == 0 {
		t.known++
	}
	*slot = node
}

func (t *table) remove(node krpc.Node) {
	if slot := &t.slots[slotOf(node.ID)]; *slot == node {
		*slot = krpc.Node{}
		t.known--
	}
}

// closest returns up to n nodes, nearest to target first.
func (t *table) closest(target krpc.ID, n int) []krpc.Node {
	nodes, home := make([]krpc.Node, 0, min(n, t.known)), slotOf(target)
	for distance := 0; len(nodes) < cap(nodes); distance++ {
		if node := &t.slots[home^distance]; node.Addr != 0 {
			nodes = append(nodes, *node)
		}
	}
	return nodes
}
