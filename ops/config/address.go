package config

import (
	"net"
	"net/netip"
	"regexp"
	"strings"
)

var (
	hostForm = regexp.MustCompile(`^\w[\w-]*(\.\w[\w-]*)*\.?$`)
	// addressLike keeps a mistyped address, such as 10.0.0.l or 127.O.O.1, from passing as a host name.
	addressLike = regexp.MustCompile(`^\d+\.\d+\.|(^|\.)\d+\.?$`)
	zeroPadded  = regexp.MustCompile(`(^|\.)0\d`)
	withPort    = regexp.MustCompile(`^[^:]+:\d+$`)
)

// addressHint ends a message about a refused address that may look right to its author.
func addressHint(text string) string {
	switch {
	case withPort.MatchString(text):
		return "; a port goes in an element of its own"
	case zeroPadded.MatchString(text):
		return "; leave out the leading zeros, which some programs read as octal"
	}
	return ""
}

func parseIPv4(text string) (netip.Addr, bool) {
	a, err := netip.ParseAddr(text)
	return a, err == nil && a.Is4()
}

func isGroup(text string) bool {
	a, ok := parseIPv4(text)
	return ok && a.IsMulticast()
}

// isHost reports whether text has the form of a unicast IPv4 address or of a host name.
func isHost(text string) bool {
	if a, ok := parseIPv4(text); ok {
		return a.IsGlobalUnicast() || a.IsLoopback() || a.IsLinkLocalUnicast()
	}
	return len(text) <= maxNameLen && hostForm.MatchString(text) && !addressLike.MatchString(text)
}

// isSubnet reports whether text has the form 10.1.0.0/16 or 10.1.0.0/255.255.0.0.
func isSubnet(text string) bool {
	address, mask, _ := strings.Cut(text, "/")
	if a, ok := parseIPv4(address); !ok || a.IsMulticast() {
		return false
	}
	if m, ok := parseIPv4(mask); ok {
		_, bits := net.IPMask(m.AsSlice()).Size()
		return bits != 0
	}
	_, err := netip.ParsePrefix(text)
	return err == nil
}

func isInterface(text string) bool {
	return text == "" || text == "0.0.0.0" || isHost(text) || isSubnet(text)
}
