package codegen

import (
	"go/token"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	fileSuffix = ".ops.go"
	indexFile  = "types"

	maxFileName = 100 // before the suffix; a file system takes less than an IDL name may have
)

var (
	initialisms = strings.Fields("ACK API ASCII CPU CRC DNS GPS GPU GUID HTML HTTP HTTPS ID IP JSON OPS RAM RPC SQL " +
		"TCP TLS TTL UDP UI UID URI URL UTC UUID XML")

	// Windows treats these as devices, whatever follows the dot.
	deviceNames = "con prn aux nul com1 com2 com3 com4 com5 com6 com7 com8 com9 lpt1 lpt2 lpt3 lpt4 lpt5 lpt6 lpt7 lpt8 lpt9"

	reservedFileNames = strings.Fields(indexFile + " " + deviceNames)

	// The go command gives these names of folders or packages a meaning, or refuses them on every system.
	reservedFolders = strings.Fields("main init internal vendor testdata documentation " + deviceNames)

	methodNames = []string{"OPSBase", "OPSType", "Clone", "Validate"}
)

// words splits a name at underscores and where a capital follows anything but a capital.
func words(name string) (list []string) {
	for part := range strings.SplitSeq(name, "_") {
		start := 0
		for i := 1; i <= len(part); i++ {
			if i == len(part) || unicode.IsUpper(rune(part[i])) && !unicode.IsUpper(rune(part[i-1])) {
				list, start = append(list, part[start:i]), i
			}
		}
	}
	return list
}

func camelCase(name string) string {
	var b strings.Builder
	for _, w := range words(name) {
		if upper := strings.ToUpper(w); slices.Contains(initialisms, upper) {
			b.WriteString(upper)
		} else {
			b.WriteString(upper[:1] + w[1:])
		}
	}
	return b.String()
}

// exported returns the Go name for a class, an enum or a field.
func exported(name string) string {
	if name = camelCase(name); name == "" || !unicode.IsLetter(rune(name[0])) {
		return "X" + name
	}
	return name
}

// valueName returns what a constant or an enum member adds to the name of its owner.
func valueName(name string) string {
	if name == strings.ToUpper(name) {
		name = strings.ToLower(name)
	}
	return camelCase(name)
}

// packageFolder returns the folder of an IDL package. Its last element names the Go package.
func packageFolder(idlName string) string {
	parts := strings.Split(strings.ToLower(idlName), ".")
	for i, part := range parts {
		switch {
		case strings.HasPrefix(part, "_"):
			parts[i] = "x" + part
		case token.IsKeyword(part) || slices.Contains(reservedFolders, part):
			parts[i] = part + "_"
		}
	}
	return path.Join(parts...)
}

// scope hands out names that differ from each other.
type scope map[string]bool

func newScope(taken ...string) scope {
	s := scope{}
	for _, name := range taken {
		s[name] = true
	}
	return s
}

// claim returns name, with as many underscores added as make it new.
func (s scope) claim(name string) string {
	for s[name] {
		name += "_"
	}
	s[name] = true
	return name
}

// claimNumbered returns name, with a number added if need be.
func (s scope) claimNumbered(name string) string {
	if name == "" {
		name = "x"
	}
	unique := name
	for n := 2; s[unique]; n++ {
		unique = name + strconv.Itoa(n)
	}
	s[unique] = true
	return unique
}
