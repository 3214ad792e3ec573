// Package wide times every feature through the public API, on inputs that the
// headline benchmarks do not cover. Publishers and subscribers share one process,
// each with a participant of its own.
//
//	unshare -n sh -c 'ip link set lo up; go test -bench . -cpu 1,2 ./bench/wide'
package wide
