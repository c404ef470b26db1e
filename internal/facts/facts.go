// Package facts reads a host's processors, memory, disks, system and GPUs.
package facts

import (
	_ "embed"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/store"
)

// Script is the POSIX shell script whose output Parse reads. It needs no privileges.
//
//go:embed facts.sh
var Script string

// What a host says is kept in its record, so it is cut to size.
const (
	maxItems = 256 // of GPUs, and of volumes over all disks
	maxText  = 200
)

// Parse reads Script's output. A fact that is missing or unreadable stays zero.
func Parse(output string) (store.Facts, error) {
	lines := map[string][]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if len(lines[key]) < maxItems {
			lines[key] = append(lines[key], strings.TrimSpace(value))
		}
	}
	if lines["end"] == nil {
		return store.Facts{}, errors.New("the host's answer is incomplete. Check that its login has an ordinary shell")
	}
	first := func(key string) string { return append(lines[key], "")[0] }
	kernel, arch, _ := strings.Cut(first("uname"), " ")
	return store.Facts{
		OS:          text(strings.Trim(first("os"), `"'`)),
		Kernel:      text(kernel),
		Arch:        text(arch),
		CPUModel:    text(first("cpu")),
		CPUs:        int(number(first("cpus"))),
		MemoryBytes: number(strings.TrimSuffix(first("memory"), " kB")) << 10,
		Disks:       disks(first("disks")),
		GPUs:        gpus(lines["gpu"], lines["pci"]),
	}, nil
}

// number returns 0 for what is not a count that can safely be scaled to bytes.
func number(word string) int64 {
	n, err := strconv.ParseUint(word, 10, 40)
	if err != nil {
		return 0
	}
	return int64(n)
}

func text(said string) string {
	printable := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, said)
	return plain.Clip(printable, maxText)
}

// gpus takes NVIDIA's cards from their driver if that answered, and the rest from the PCI bus.
func gpus(driver, bus []string) []store.GPU {
	var found []store.GPU
	for _, line := range driver {
		if mebibytes, model, ok := strings.Cut(line, ", "); ok {
			found = append(found, store.GPU{Model: text(model), MemoryBytes: number(mebibytes) << 20})
		}
	}
	vendors := map[string]string{"1002": "AMD"}
	if len(found) == 0 {
		vendors["10DE"] = "NVIDIA"
	}
	for _, id := range bus {
		if vendor, _, _ := strings.Cut(id, ":"); vendors[vendor] != "" {
			found = append(found, store.GPU{Model: text(vendors[vendor] + " " + id)})
		}
	}
	return found
}

// device is an entry of lsblk's. Older versions quote the size.
type device struct {
	Name, Type, Mountpoint string
	Size                   json.Number
	Children               []device
}

func disks(listing string) []store.Disk {
	var all struct{ Blockdevices []device }
	if json.Unmarshal([]byte(listing), &all) != nil {
		return nil
	}
	var found []store.Disk
	room := maxItems
	for _, d := range all.Blockdevices {
		if d.Type == "disk" && d.bytes() > 0 && room > 0 {
			volumes := d.leaves()
			volumes = volumes[:min(len(volumes), room)]
			room -= len(volumes)
			found = append(found, store.Disk{Name: text(d.Name), Bytes: d.bytes(), Volumes: volumes})
		}
	}
	return found
}

func (d device) bytes() int64 {
	n, _ := d.Size.Int64() // an unreadable size is none
	return n
}

func (d device) leaves() []store.Volume {
	if len(d.Children) == 0 {
		return []store.Volume{{Name: text(d.Name), Bytes: d.bytes(), Mountpoint: text(d.Mountpoint)}}
	}
	var volumes []store.Volume
	for _, child := range d.Children {
		volumes = append(volumes, child.leaves()...)
	}
	return volumes
}
