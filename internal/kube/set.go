package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster-ops/muster/internal/refusal"
)

// Set is a NodeSet or a LoginSet.
type Set struct {
	slinky *Slinky
	kind   Kind
	name   string
}

// Set returns a handle on a set. It makes no request.
func (s *Slinky) Set(kind Kind, name string) *Set { return &Set{slinky: s, kind: kind, name: name} }

func (s *Set) String() string { return string(s.kind) + " " + s.name }

// Scalable returns the set's replicas, or why setting them would be wrong: they
// are ignored, somebody else sets them, or shrinking could kill jobs.
func (s *Set) Scalable(ctx context.Context, shrinking bool) (replicas int, err error) {
	found, err := s.slinky.get(ctx, s.kind, s.name)
	if err != nil {
		return 0, err
	}
	if found.Spec.ScalingMode == "DaemonSet" {
		return 0, refusal.Conflict.Errorf("%s is in DaemonSet mode, where it runs a pod on each matching Kubernetes node and ignores replicas. Change its node selector instead.", s)
	}
	if err := s.unowned(ctx); err != nil {
		return 0, err
	}
	if shrinking && s.kind == NodeSet {
		// Without a client for Slurm, the operator takes every node for drained.
		apis, err := s.slinky.cluster.list[object](ctx, s.slinky.resource(RestAPI), cmp.Or(found.Spec.ControllerRef.Namespace, s.slinky.namespace), "")
		if err != nil {
			return 0, err
		}
		if !slices.ContainsFunc(apis, func(api object) bool {
			return api.Spec.ControllerRef.Name == found.Spec.ControllerRef.Name && api.replicas() > 0
		}) {
			return 0, refusal.Conflict.Errorf("The Controller of %s has no RestApi, so the operator cannot see its jobs and would delete busy pods. Add a RestApi for %s first.", s, found.Spec.ControllerRef.Name)
		}
	}
	return found.replicas(), nil
}

func (s *Set) unowned(ctx context.Context) error {
	type scaler struct {
		Metadata metadata
		Spec     struct{ ScaleTargetRef struct{ Kind, Name string } }
	}
	for _, owner := range []struct {
		what     string
		resource schema.GroupVersionResource
	}{
		{"KEDA's ScaledObject", schema.GroupVersionResource{Group: "keda.sh", Version: "v1alpha1", Resource: "scaledobjects"}},
		{"the HorizontalPodAutoscaler", schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}},
	} {
		scalers, err := s.slinky.cluster.list[scaler](ctx, owner.resource, s.slinky.namespace, "")
		if err != nil && !refusal.Is(err, refusal.NotFound) {
			return err
		}
		for _, other := range scalers {
			if target := other.Spec.ScaleTargetRef; target.Kind == string(s.kind) && target.Name == s.name {
				return refusal.Conflict.Errorf("%s is scaled by %s %s, which would overwrite this. Change its limits instead, or delete it.", s, owner.what, other.Metadata.Name)
			}
		}
	}
	return nil
}

// Scale changes the replicas from one number to another. It does nothing if
// they are at the second already, and refuses if they are at neither.
func (s *Set) Scale(ctx context.Context, from, to int) error {
	// A webhook can refuse with the status of a lost race, which no repeat cures.
	const maxTries = 10
	for try := 1; ; try++ {
		found, err := s.slinky.get(ctx, s.kind, s.name)
		if err != nil || found.replicas() == to {
			return err
		}
		if found.replicas() != from {
			return s.changed(found.replicas())
		}
		// The whole resource is patched rather than its scale subresource, so that the operator's webhook has its say.
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"replicas":%d}}`, found.Metadata.ResourceVersion, to)
		_, err = s.slinky.cluster.client.Resource(s.slinky.resource(s.kind)).Namespace(s.slinky.namespace).Patch(ctx, s.name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "muster"})
		if err == nil {
			return nil
		} else if !apierrors.IsConflict(err) || try == maxTries {
			return s.slinky.cluster.explain("scale "+s.String(), err)
		}
	}
}

func (s *Set) changed(replicas int) error {
	return refusal.Conflict.Errorf("Somebody else has set %s to %d replicas meanwhile, and muster left that alone. Ask again if it is not what you want.", s, replicas)
}

// Pod is one of a set's pods.
type Pod struct {
	Name string
	// Node is its name in Slurm.
	Node string
	// Trouble says why the pod does not serve users. It is empty if it does.
	Trouble string
	// Leaving is set while the pod is drained or being deleted.
	Leaving bool
}

// Size returns the replicas that the set asks for.
func (s *Set) Size(ctx context.Context) (int, error) {
	found, err := s.slinky.get(ctx, s.kind, s.name)
	return found.replicas(), err
}

// Pods returns the set's pods, provided that it still asks for that many replicas.
func (s *Set) Pods(ctx context.Context, replicas int) ([]Pod, error) {
	found, err := s.slinky.get(ctx, s.kind, s.name)
	switch {
	case err != nil:
		return nil, err
	case found.replicas() != replicas:
		return nil, s.changed(found.replicas())
	case found.Status.Selector == "":
		return nil, refusal.Unavailable.Errorf("the operator has not reported on %s; check that it is running", s)
	}
	objects, err := s.slinky.cluster.list[podObject](ctx, core("pods"), s.slinky.namespace, found.Status.Selector)
	pods := make([]Pod, len(objects))
	for i, o := range objects {
		pods[i] = Pod{
			Name: o.Metadata.Name, Node: cmp.Or(o.Metadata.Labels["nodeset.slinky.slurm.net/pod-hostname"], o.Metadata.Name),
			Trouble: o.trouble(s.kind == NodeSet), Leaving: o.Metadata.DeletionTimestamp != "" || o.is(slurmState+"Drain"),
		}
	}
	return pods, err
}

// slurmState starts the pod conditions in which the operator repeats what Slurm says.
const slurmState = "SlurmNodeState"

type podObject struct {
	Metadata metadata
	Status   struct {
		Phase                                    string
		Conditions                               []condition
		InitContainerStatuses, ContainerStatuses []struct{ State struct{ Waiting condition } }
	}
}

func (p *podObject) is(conditionType string) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c condition) bool { return c.Type == conditionType && c.Status == "True" })
}

func (p *podObject) trouble(inSlurm bool) string {
	if p.Metadata.DeletionTimestamp != "" {
		return "being deleted"
	}
	if !p.is("Ready") {
		reasons := p.Status.Conditions
		for _, container := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
			reasons = slices.Insert(reasons, 0, container.State.Waiting)
		}
		if i := slices.IndexFunc(reasons, func(c condition) bool { return c.Status != "True" && c.Message != "" }); i >= 0 {
			return reasons[i].Reason + ": " + reasons[i].Message
		}
		return "not ready (" + p.Status.Phase + ")"
	}
	if !inSlurm {
		return ""
	}
	for _, state := range []string{"Down", "Error", "Fail", "Invalid", "InvalidReg", "NotResponding", "Drain"} {
		if p.is(slurmState + state) {
			return "Slurm reports " + state
		}
	}
	if !p.is(slurmState+"Idle") && !p.is(slurmState+"Mixed") && !p.is(slurmState+"Allocated") {
		return "ready, but not yet in Slurm"
	}
	return ""
}
