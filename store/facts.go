package store

import "time"

// FactsStatus is how the last attempt to read a host's facts ended. It is empty
// before the first.
type FactsStatus string

// The statuses, in gslave's words.
const (
	FactsSuccess FactsStatus = "success"
	FactsFailed  FactsStatus = "failed"
)

// Facts is what a host last said about itself. All its text is the host's own.
type Facts struct {
	// Status, Error and LoginRefused describe the attempt made at Checked.
	Status       FactsStatus `json:"status,omitempty"`
	Error        string      `json:"error,omitempty"`
	LoginRefused bool        `json:"loginRefused,omitempty"`
	Checked      time.Time   `json:"checked,omitzero"`

	// The rest is from the last attempt that succeeded, at Gathered.
	Gathered    time.Time `json:"gathered,omitzero"`
	OS          string    `json:"os,omitempty"`
	Kernel      string    `json:"kernel,omitempty"`
	Arch        string    `json:"arch,omitempty"`
	CPUModel    string    `json:"cpuModel,omitempty"`
	CPUs        int       `json:"cpus,omitempty"`
	MemoryBytes int64     `json:"memoryBytes,omitempty"`
	Disks       []Disk    `json:"disks,omitempty"`
	GPUs        []GPU     `json:"gpus,omitempty"`
}

// Disk is a whole block device.
type Disk struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	// Volumes are the innermost devices on the disk, or the disk itself if it is undivided.
	Volumes []Volume `json:"volumes"`
}

// Volume is a block device that can hold a file system.
type Volume struct {
	Name       string `json:"name"`
	Bytes      int64  `json:"bytes"`
	Mountpoint string `json:"mountpoint,omitempty"`
}

// GPU is one accelerator. Without a driver only its PCI id is known.
type GPU struct {
	Model       string `json:"model"`
	MemoryBytes int64  `json:"memoryBytes,omitempty"`
}
