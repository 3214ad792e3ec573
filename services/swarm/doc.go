// Package swarm is the opsswarm command, which spreads files and live streams to many
// nodes that fetch from one another. docs/swarm.md is the manual. Its parts are:
//
//	swarmmsg   the messages, generated from idl/
//	interval   sets of block numbers
//	content    channel IDs, and the proofs that let each block be verified alone
//	plan       which block to ask of whom, with no I/O
//	store      blocks on disk
//	exchange   the connections over which blocks travel
//	tracker, origin, source, cache, node   the roles
package swarm

//go:generate go run ../../cmd/opsgen --out internal --import github.com/opscast/opscast/services/swarm/internal idl
