package facts_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster-ops/muster/internal/facts"
	"github.com/muster-ops/muster/store"
)

const gpuNode = `uname 5.14.0-427.el9.x86_64 x86_64
cpus 128
cpu AMD EPYC 7763 64-Core Processor
memory       527939584 kB
os "Rocky Linux 9.4 (Blue Onyx)"
disks {"blockdevices": [{"name":"loop0","type":"loop","size":4096,"mountpoint":"/snap/x"}, {"name":"sdb","type":"disk","size":"2000","mountpoint":null},` +
	`{"name":"sda","type":"disk","size":1000,"children":[{"name":"sda1","type":"part","size":900,"children":[{"name":"vg-root","type":"lvm","size":800,"mountpoint":"/"}]}]}]}
gpu 81920, NVIDIA A100-SXM4-80GB
pci 10DE:20B2
pci 1A03:2000
end
`

func TestAGPUNodeIsRead(t *testing.T) {
	got, err := facts.Parse(gpuNode)
	want := store.Facts{
		OS: "Rocky Linux 9.4 (Blue Onyx)", Kernel: "5.14.0-427.el9.x86_64", Arch: "x86_64",
		CPUModel: "AMD EPYC 7763 64-Core Processor", CPUs: 128, MemoryBytes: 527939584 << 10,
		Disks: []store.Disk{
			{Name: "sdb", Bytes: 2000, Volumes: []store.Volume{{Name: "sdb", Bytes: 2000}}},
			{Name: "sda", Bytes: 1000, Volumes: []store.Volume{{Name: "vg-root", Bytes: 800, Mountpoint: "/"}}},
		},
		GPUs: []store.GPU{{Model: "NVIDIA A100-SXM4-80GB", MemoryBytes: 80 << 30}},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Fatal(err, diff)
	}
}

func TestGPUsWithoutADriverAreFoundOnTheBus(t *testing.T) {
	got, err := facts.Parse("pci 10DE:20B2\npci 1002:740F\npci 1A03:2000\ndisks \nend\n")
	if diff := cmp.Diff([]store.GPU{{Model: "NVIDIA 10DE:20B2"}, {Model: "AMD 1002:740F"}}, got.GPUs); diff != "" || err != nil {
		t.Fatal(err, diff)
	}
}

func TestAnAnswerCutShortIsRefused(t *testing.T) {
	if _, err := facts.Parse(strings.TrimSuffix(gpuNode, "end\n")); err == nil {
		t.Fatal("it was accepted")
	}
}

func FuzzFactsStaySmall(f *testing.F) {
	f.Add(gpuNode)
	f.Add("os \x1b[2J" + strings.Repeat("世", 1<<18) + strings.Repeat("\ngpu -1, x", 1<<16) + "\nmemory 99999999999999999 kB\nend")
	f.Fuzz(func(t *testing.T, output string) {
		got, _ := facts.Parse(output)
		encoded, err := json.Marshal(got)
		if err != nil || len(encoded) > 512<<10 || got.MemoryBytes < 0 || strings.Contains(got.OS, "\x1b") {
			t.Fatalf("%v: %d bytes: %.200s", err, len(encoded), encoded)
		}
	})
}
