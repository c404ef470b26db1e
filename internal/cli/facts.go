package cli

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/muster-ops/muster/store"
)

func size(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}

// factsInBrief fits a table's cell.
func factsInBrief(f store.HostBrief) string {
	switch {
	case f.Error != "":
		return "failed: " + shorten(f.Error)
	case f.CPUs == 0 && f.OS == "":
		return ""
	case f.GPUs > 0:
		return fmt.Sprintf("%d CPU, %s, %d GPU, %s", f.CPUs, size(f.MemoryBytes), f.GPUs, f.OS)
	default:
		return fmt.Sprintf("%d CPU, %s, %s", f.CPUs, size(f.MemoryBytes), f.OS)
	}
}

// factsInFull returns labels and values for fields.
func factsInFull(f store.Facts) []string {
	lines := []string{
		"Last error", f.Error, "Facts from", clock(f.Gathered), "OS", f.OS, "Kernel", strings.TrimSpace(f.Kernel + " " + f.Arch),
		"CPUs", number(f.CPUs), "CPU model", f.CPUModel, "Memory", size(f.MemoryBytes),
	}
	for _, disk := range f.Disks {
		lines = append(lines, "Disk", disk.Name+" "+size(disk.Bytes))
	}
	for _, gpu := range f.GPUs {
		lines = append(lines, "GPU", gpu.Model+" "+size(gpu.MemoryBytes))
	}
	return lines
}
