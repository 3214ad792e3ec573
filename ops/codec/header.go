package codec

import (
	"bytes"
	"strconv"
	"strings"
)

// Format is an encoding of objects.
type Format uint8

// The formats.
const (
	OPS Format = iota
	MessagePack
)

// String returns the format's name in the configuration file.
func (f Format) String() string {
	switch f {
	case OPS:
		return "ops"
	case MessagePack:
		return "msgpack"
	}
	return "Format(" + strconv.Itoa(int(f)) + ")"
}

// Header is what travels beside the body of a top-level object.
type Header struct {
	// TypeString names the object's classes, most derived first.
	TypeString string
	// Stamp, if not empty, lets a receiver verify the layout of those classes.
	Stamp string
}

// Is reports whether the type string holds the given full class name.
func (h *Header) Is(class string) bool {
	for name := range strings.SplitSeq(untagged(h.TypeString), " ") {
		if name == class && name != "" {
			return true
		}
	}
	return false
}

// tag starts the type string of an object that has version bytes.
const tag = "0 "

// isTagged tests one character only, as OPS does.
func isTagged[S string | []byte](typeString S) bool {
	return len(typeString) > 0 && typeString[0] == tag[0]
}

func untagged[S string | []byte](typeString S) S {
	if isTagged(typeString) {
		typeString = typeString[1:]
	}
	for len(typeString) > 0 && typeString[0] == ' ' {
		typeString = typeString[1:]
	}
	return typeString
}

// classNames returns the names of a type string, and the same in the form of Type.names.
func classNames(typeString []byte) (list [][]byte, joined string) {
	list = bytes.Fields(untagged(typeString))
	return list, string(bytes.Join(list, []byte(" "))) + " "
}

// endsWithChain reports whether joined names end in the whole chain of t.
func endsWithChain(joined string, t *Type) bool {
	head, ok := strings.CutSuffix(joined, t.names)
	return ok && (head == "" || head[len(head)-1] == ' ')
}
