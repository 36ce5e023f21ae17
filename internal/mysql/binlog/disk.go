package binlog

import "golang.org/x/sys/unix"

// SpareDisk is the free space under a directory, less a tenth of the disk: that is where
// alarms go off and Kubernetes evicts pods. Memory that poses as a disk has none.
func SpareDisk(dir string) int64 {
	const linuxTmpfs, linuxRamfs = 0x01021994, 0x858458f6
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil || uint32(disk.Type) == linuxTmpfs || uint32(disk.Type) == linuxRamfs {
		return 0
	}
	used, free := int64(disk.Blocks-disk.Bfree), int64(disk.Bavail)
	return (free - (used+free)/10) * int64(disk.Bsize) //nolint:unconvert // its type varies with the system
}
