// Package topic checks and matches MQTT topic names and filters.
package topic

import (
	"errors"
	"strings"

	"github.com/opscast/opscast/services/mqtt/internal/packet"
)

const (
	maxBytes  = 4096
	maxLevels = 64

	sharePrefix = "$share/"
)

func checkText(s string) error {
	switch {
	case s == "":
		return errors.New("it is empty")
	case len(s) > maxBytes || strings.Count(s, "/") >= maxLevels:
		return errors.New("it has over 4096 bytes or 64 levels")
	case !packet.ValidText(s):
		return errors.New("it is not UTF-8, or holds a zero")
	}
	return nil
}

// CheckName says why a message cannot have this topic, if it cannot.
func CheckName(name string) error {
	if strings.ContainsAny(name, "+#") {
		return errors.New("only a filter may hold + or #")
	}
	return checkText(name)
}

// CheckFilter says why this is no filter, if it is none.
func CheckFilter(filter string) error {
	if strings.HasPrefix(filter, sharePrefix) {
		return errors.New("$share only starts a client's subscription")
	}
	for level := range strings.SplitSeq(filter, "/") {
		if len(level) > 1 && strings.ContainsAny(level, "+#") {
			return errors.New("+ and # must each be a whole level")
		}
	}
	if i := strings.IndexByte(filter, '#'); i >= 0 && i != len(filter)-1 {
		return errors.New("# must be the last level")
	}
	return checkText(filter)
}

// ParseSubscription checks a filter, and takes apart one of the form $share/GROUP/FILTER.
func ParseSubscription(text string) (group, filter string, err error) {
	rest, shared := strings.CutPrefix(text, sharePrefix)
	if !shared {
		return "", text, CheckFilter(text)
	}
	group, filter, _ = strings.Cut(rest, "/")
	return group, filter, errors.Join(CheckName(group), CheckFilter(filter))
}

func wild(level string) bool { return level == "+" || level == "#" }

// reserved reports whether a topic is one that a leading wildcard does not match.
func reserved(name string) bool { return strings.HasPrefix(name, "$") }

// Covers reports whether a filter matches a name, or every name that another filter matches.
func Covers(filter, other string) bool {
	for first := true; ; first = false {
		f, fRest, fMore := strings.Cut(filter, "/")
		o, oRest, oMore := strings.Cut(other, "/")
		switch {
		case first && wild(f) && reserved(o):
			return false
		case f == "#":
			return true
		case o == "#" || f != "+" && f != o:
			return false
		case !fMore || !oMore:
			return fMore == oMore || fRest == "#"
		}
		filter, other = fRest, oRest
	}
}

// Overlap reports whether some name matches both filters.
func Overlap(a, b string) bool {
	for first := true; ; first = false {
		x, aRest, aMore := strings.Cut(a, "/")
		y, bRest, bMore := strings.Cut(b, "/")
		switch {
		case first && reserved(x) != reserved(y):
			return false
		case x == "#" || y == "#":
			return true
		case x != y && !wild(x) && !wild(y):
			return false
		case !aMore || !bMore:
			return aMore == bMore || aRest == "#" || bRest == "#"
		}
		a, b = aRest, bRest
	}
}

var escaper = strings.NewReplacer("%", "%25", "/", "%2F", "+", "%2B", "#", "%23", "$", "%24", "\x00", "%00")

// Level returns text as one plain level, with %, /, +, #, $ and zero escaped as in a URL.
func Level(text string) string { return escaper.Replace(text) }

// Expand fills in ${username} and ${clientid}, each within one level, and ${topic}.
func Expand(template, user, clientID, name string) string {
	var b strings.Builder
	for {
		before, rest, _ := strings.Cut(template, "${")
		word, after, found := strings.Cut(rest, "}")
		if !found && b.Len() == 0 {
			return template
		} else if !found {
			return b.String() + template
		}
		b.WriteString(before)
		switch template = after; word {
		case "username":
			b.WriteString(Level(user))
		case "clientid":
			b.WriteString(Level(clientID))
		case "topic":
			b.WriteString(name)
		default:
			b.WriteString("${" + word + "}")
		}
	}
}
