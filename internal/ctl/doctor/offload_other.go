//go:build !linux

package doctor

func segmentsUDP(string) (on, known bool) { return false, false }
