// Package sketch counts distinct things with HyperLogLog. A sketch is worked on in
// the form in which it is stored, since each is loaded, added to and saved in one go.
package sketch

import (
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"slices"
)

const (
	// precision gives a standard error of 0.4%, so that 2% is five of them.
	precision = 16
	registers = 1 << precision
	maxRank   = 64 - precision + 1
	// An entry is sparseBits of a hash, and in rankBits the rank of the rest. That is
	// enough to count small sets all but exactly.
	sparseBits = 25
	rankBits   = 6
	entrySize  = 4
)

// A Sketch is either one byte for each register or, while that is shorter, the sorted
// entries of its items as big-endian words. Nil is the empty sketch.
type Sketch []byte

// register returns the register that an item falls in, and its rank there.
func (i Item) register() (index int, rank byte) {
	const extra = sparseBits - precision
	index = int(i>>(rankBits+extra)) % registers
	if between := uint32(i>>rankBits) % (1 << extra); between != 0 {
		return index, byte(extra - bits.Len32(between) + 1)
	}
	return index, extra + byte(i%(1<<rankBits))
}

func (s Sketch) dense() bool { return len(s) == registers }

func (s Sketch) entry(at int) Item { return Item(binary.BigEndian.Uint32(s[at:])) }

// Check reports an error if stored bytes are not a sketch.
func (s Sketch) Check() error {
	if len(s) > registers || len(s)%entrySize != 0 {
		return errors.New("damaged sketch")
	}
	return nil
}

// Add returns the sketch with items added, and whether that changed it. It may
// overwrite s, and reorder items.
func (s Sketch) Add(items []Item) (sum Sketch, changed bool) {
	if s.dense() {
		for _, item := range items {
			changed = s.raise(item) || changed
		}
		return s, changed
	}
	slices.Sort(items)
	if sum = s.merge(items); len(sum) < registers {
		return sum, len(sum) > len(s)
	}
	dense := make(Sketch, registers)
	for at := 0; at < len(sum); at += entrySize {
		dense.raise(sum.entry(at))
	}
	return dense, true
}

func (s Sketch) raise(item Item) bool {
	index, rank := item.register()
	if rank <= s[index] {
		return false
	}
	s[index] = rank
	return true
}

func (s Sketch) merge(sorted []Item) Sketch {
	sum := make(Sketch, 0, len(s)+len(sorted)*entrySize)
	for i, item := range sorted {
		below := 0
		for below < len(s) && s.entry(below) < item {
			below += entrySize
		}
		sum, s = append(sum, s[:below]...), s[below:]
		if repeat := i > 0 && sorted[i-1] == item || len(s) > 0 && s.entry(0) == item; !repeat {
			sum = binary.BigEndian.AppendUint32(sum, uint32(item))
		}
	}
	return append(sum, s...)
}

// Count estimates how many distinct things were added. For registers it uses Ertl's
// improved estimator, which needs no table of biases, less its term for counts near 2^64.
func (s Sketch) Count() int64 {
	if !s.dense() {
		return int64(len(s) / entrySize)
	}
	var ranks [256]int
	for _, rank := range s {
		ranks[rank]++
	}
	sum := 0.0
	for rank := maxRank; rank > 0; rank-- {
		sum = (sum + float64(ranks[rank])) / 2
	}
	sum += registers * sigma(float64(ranks[0])/registers)
	return int64(math.Round(registers / (2 * math.Ln2) * registers / sum))
}

// sigma is what the empty registers weigh, given their share x.
func sigma(x float64) float64 {
	sum := x
	for weight, before := 1.0, -1.0; sum != before; weight *= 2 {
		x *= x
		before, sum = sum, sum+x*weight
	}
	return sum
}
