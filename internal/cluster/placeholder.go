package cluster

import (
	"cmp"
	"context"
	"errors"

	"github.com/muster-ops/muster/internal/slurm"
	"github.com/muster-ops/muster/store"
)

// AddPlaceholders gives each spare that has no record in Slurm a hidden one, so
// that jobs can queue for it, and returns their names. It connects to no spare:
// the size is what the host's facts say, else that of the pool's nodes, else
// what the pool expects. Joining corrects it.
func (p *Pool) AddPlaceholders(ctx context.Context) ([]string, error) {
	if p.Static {
		return nil, nil
	}
	roster, err := p.freshRoster(ctx)
	if err != nil {
		return nil, err
	}
	var sibling slurm.Shape
	for _, entry := range roster.Entries {
		if entry.Record != nil && entry.Host.Node.Pool == p.Name {
			sibling = entry.Record.Shape
		}
	}
	var specs []slurm.Spec
	for _, entry := range roster.Entries {
		if entry.Standing != Spare || entry.Record != nil {
			continue
		}
		shape := cmp.Or(shapeOf(entry.Host.Facts), sibling, slurm.Shape{CPUs: p.Expect.CPUs, MemoryMB: p.Expect.MemoryMB})
		if shape.CPUs > 0 && shape.MemoryMB > 0 {
			specs = append(specs, p.spec(NodeName(entry.Host), entry.Host, shape))
		}
	}
	if len(specs) == 0 {
		return nil, nil
	}
	return p.Slurm.AddPlaceholders(ctx, specs)
}

func shapeOf(facts store.Facts) slurm.Shape {
	return slurm.Shape{CPUs: facts.CPUs, MemoryMB: int(facts.MemoryBytes >> 20)}
}

// MissingNodeLines returns the slurm.conf lines that a static pool's spares
// lack. The roster must have been made from a census.
func (r Roster) MissingNodeLines() []string {
	var lines []string
	for _, entry := range r.Entries {
		if name := NodeName(entry.Host); r.Pool.Static && name != "" && entry.Standing == Spare && entry.Record == nil {
			lines = append(lines, r.Pool.spec(name, entry.Host, shapeOf(entry.Host.Facts)).Line())
		}
	}
	return lines
}

func (p *Pool) freshRoster(ctx context.Context) (Roster, error) {
	census, err := p.Slurm.Census(ctx)
	if err != nil {
		return Roster{}, err
	}
	return p.Roster(ctx, census)
}

// enrol is [slurm.Cluster.Enrol], except that in a full node table the
// placeholders of the pool's spares give way to a real node.
func (p *Pool) enrol(ctx context.Context, spec slurm.Spec) (*slurm.Node, error) {
	record, err := p.Slurm.Enrol(ctx, spec, p.TestJob.User)
	if !errors.Is(err, slurm.ErrNodeTableFull) {
		return record, err
	}
	roster, rosterErr := p.freshRoster(ctx)
	if rosterErr != nil {
		return nil, rosterErr
	}
	for _, entry := range roster.Entries {
		if entry.Standing != Spare || entry.Record == nil || entry.Record.Static() || p.Slurm.Delete(ctx, entry.Record.Name) != nil {
			continue
		}
		if record, err = p.Slurm.Enrol(ctx, spec, p.TestJob.User); !errors.Is(err, slurm.ErrNodeTableFull) {
			break
		}
	}
	return record, err
}
