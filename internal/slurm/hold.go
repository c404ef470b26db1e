package slurm

// HeldByOthers reports whether someone other than muster has taken the node out of service.
func (n Node) HeldByOthers() bool { return n.foreignHold() }
