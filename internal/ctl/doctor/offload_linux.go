package doctor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/ethtool.h.
const (
	featureSet   = 4 // ETH_SS_FEATURES
	featureName  = 32
	featureBlock = 32 // features in each block of flags
	// maxFeatures is several times what kernels have.
	maxFeatures = 512
)

// segmentsUDP reports whether a device takes a batch of UDP datagrams whole.
func segmentsUDP(device string) (on, known bool) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return false, false
	}
	defer func() { _ = unix.Close(fd) }()

	// The kernel writes every name, whatever room it is told of, so count them first.
	count := &struct {
		cmd, _ uint32
		sets   uint64
		n      uint32
	}{cmd: unix.ETHTOOL_GSSET_INFO, sets: 1 << featureSet}
	names := &struct {
		cmd, set, n uint32
		text        [maxFeatures][featureName]byte
	}{cmd: unix.ETHTOOL_GSTRINGS, set: featureSet}
	flags := &struct {
		cmd, n uint32
		blocks [maxFeatures / featureBlock]struct{ _, _, active, _ uint32 }
	}{cmd: unix.ETHTOOL_GFEATURES, n: maxFeatures / featureBlock}
	if !ethtool(fd, device, count) || count.n > maxFeatures || !ethtool(fd, device, names) || !ethtool(fd, device, flags) {
		return false, false
	}
	for i := range count.n {
		if unix.ByteSliceToString(names.text[i][:]) == "tx-udp-segmentation" {
			return flags.blocks[i/featureBlock].active>>(i%featureBlock)&1 == 1, true
		}
	}
	return false, false
}

func ethtool[T any](fd int, device string, data *T) (done bool) {
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *T
		_    [24]byte // the rest of struct ifreq
	}{data: data}
	copy(request.name[:unix.IFNAMSIZ-1], device)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request)))
	return errno == 0
}
