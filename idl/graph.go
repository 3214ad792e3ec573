package idl

// limitChains reports and cuts every chain of bases that is circular or too long, so that later walks end soon.
func (k *checker) limitChains() {
	for _, c := range k.classes {
		base, n := c.Base, 0
		for ; !base.BuiltIn() && base != c.Class && n <= maxBases; base = base.Base {
			n++
		}
		switch {
		case base == c.Class:
			k.errorf(c.base.pos, "class %s extends itself, through %s", c.Name, c.Base.FullName)
			c.Base = k.schema.Object
		case n > maxBases && !leadsIntoCircle(c.Class):
			k.errorf(c.base.pos, "class %s has more than the limit of %d base classes", c.Name, maxBases)
			c.Base = k.schema.Object
		}
	}
}

// leadsIntoCircle reports whether c's bases reach a short circle, which is reported at one of its own classes.
func leadsIntoCircle(c *Class) bool {
	for range maxBases {
		c = c.Base
	}
	base := c.Base
	for i := 0; base != nil && base != c && i < maxBases; i++ {
		base = base.Base
	}
	return base == c
}

// checkContainment reports classes that no sample could hold: those that contain themselves, and those that are
// too large however empty they are.
func (k *checker) checkContainment() {
	m := measurer{reporter: k.reporter, sizes: map[*Class]int64{}}
	for _, c := range k.classes {
		m.size(c.Class, nil)
	}
}

// measurer finds a lower bound for the encoded size of each class, visiting each once.
type measurer struct {
	*reporter
	sizes map[*Class]int64
}

const (
	measuring  = -1 // in sizes, while the class is on the path
	countSize  = 4  // the count before a string or an array
	objectSize = 2 * countSize
)

// size returns the least size of c, which the field via leads to, directly or through a subclass.
func (m *measurer) size(c *Class, via *Field) int64 {
	if c.Base == nil {
		return objectSize
	}
	size, seen := m.sizes[c]
	if size == measuring {
		m.errorf(via.Pos, "field %s makes class %s contain itself without end; make it an open array ([])", via.Name, via.Class.Name)
		return 0
	}
	if seen {
		return size
	}
	m.sizes[c] = measuring
	size = m.size(c.Base, via)
	for _, f := range c.Fields {
		if size += m.fieldSize(f); size > maxObjectSize {
			m.errorf(f.Pos, "with field %s, class %s is always over the limit of %d MiB for a sample", f.Name, c.Name, maxObjectSize>>20)
			size = 0
		}
	}
	m.sizes[c] = size
	return size
}

func (m *measurer) fieldSize(f *Field) int64 {
	t := f.Type
	if t.Array && t.Len == 0 {
		return countSize
	}
	size := [...]int64{
		Bool: 1, Byte: 1, Short: 2, Int: 4, Long: 8, Float: 4, Double: 8, String: countSize,
		ClassEnum: 2, FileEnum: objectSize + 4, Object: objectSize,
	}[t.Kind]
	if t.Kind == Object && !t.Virtual {
		size = m.size(t.Class, f)
	}
	return size * int64(max(t.Len, 1))
}
