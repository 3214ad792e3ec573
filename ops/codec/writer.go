package codec

import (
	"reflect"
	"unsafe"

	"github.com/opscast/opscast/internal/stamps"
)

// Writer is the state of one object's OPS binary encoding. Generated code
// appends basic values itself and hands nested objects to it.
type Writer struct {
	err     error // the first; nothing nested is written after it
	depth   int
	lean    bool // optNonVirt
	stamper stamps.Stamper
}

// Nested appends own field i of class t in obj: objects or file-level enums, one or an array.
func (w *Writer) Nested(b []byte, obj *Base, t *Type, i int) []byte {
	if w.err != nil {
		return b
	}
	f := &t.fields[i]
	first, n := f.elements(obj)
	if f.array {
		b = AppendCount(b, n)
	}
	if w.depth++; w.depth > MaxDepth && n > 0 {
		w.err = f.at(0, errCycle)
		return b
	}
	c, names := f.Class, f.Class.names
	if w.lean {
		names = ""
	}
	for i := range n {
		p := f.element(first, i)
		switch {
		case f.kind == reflect.Interface:
			b = w.virtual(b, f, p)
		case f.kind == reflect.Int32:
			b = AppendCount(AppendCount(AppendString(b, names), 0), int(*(*int32)(p)))
		case c.flat && (*Base)(p).wire == nil:
			x := (*Base)(p)
			b = c.appendFields(x, w, AppendString(AppendString(b, names), x.Key), 0)
		default:
			// Stock readers expect version bytes in a plain field whenever its class has versions.
			x := (*Base)(p)
			b = w.object(b, c, x, c, names, c.versioned || x.tagged(c))
		}
		if w.err != nil {
			w.err = f.at(i, w.err)
			break
		}
	}
	w.depth--
	return b
}

func (w *Writer) virtual(b []byte, f *field, p unsafe.Pointer) []byte {
	t, obj, err := f.sent(p)
	if err != nil {
		w.err = err
		return b
	}
	return w.object(b, t, obj, f.Class, t.names, obj.tagged(t))
}

// object appends a nested object of class t, in a field of the declared class.
func (w *Writer) object(b []byte, t *Type, obj *Base, declared *Type, names string, tagged bool) []byte {
	if tagged {
		b = append(append(AppendCount(b, len(tag)+len(names)), tag...), names...)
	} else {
		b = AppendString(b, names)
	}
	return w.body(b, t, obj, declared, obj.Key, tagged)
}

// top appends the body of a top-level object.
func (w *Writer) top(b []byte, t *Type, obj *Base, key string) ([]byte, error) {
	w.err, w.depth = nil, 0
	w.stamper.Reset()
	b = w.body(b, t, obj, nil, key, obj.tagged(t))
	return b, w.err
}

// body appends what follows a type string. The declared class is nil at top level.
func (w *Writer) body(b []byte, t *Type, obj *Base, declared *Type, key string, tagged bool) []byte {
	if tagged {
		b = append(b, 0)
	}
	b = AppendString(b, key)
	for _, c := range t.chain {
		version := obj.version(c)
		if c.checks != nil || version < c.newest {
			if w.err = c.sendable(obj, version); w.err != nil {
				break
			}
		}
		if tagged && !c.enum {
			b = append(b, version)
		}
		c.stamp(&w.stamper, version, declared)
		if b = c.appendFields(obj, w, b, version); w.err != nil {
			break
		}
		if declared == nil && !c.builtin {
			w.stamper.Next()
		}
	}
	return b
}
