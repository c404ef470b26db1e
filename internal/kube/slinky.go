package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/muster-ops/muster/internal/refusal"
)

// Kind is one of Slinky's kinds of resource.
type Kind string

// The kinds.
const (
	Controller Kind = "Controller"
	NodeSet    Kind = "NodeSet"
	LoginSet   Kind = "LoginSet"
	Accounting Kind = "Accounting"
	RestAPI    Kind = "RestApi"
	Token      Kind = "Token"
)

const slinkyGroup = "slinky.slurm.net"

// Slinky is the operator's resources in one namespace.
type Slinky struct {
	// Version is the API version that the cluster serves.
	Version   string
	cluster   *Cluster
	namespace string
}

// Slinky finds out which version of the operator's API is served. Ask anew for
// each piece of work, since an upgrade of the operator changes it.
func (c *Cluster) Slinky(ctx context.Context, namespace string) (*Slinky, error) {
	for _, version := range []string{"v1beta1", "v1alpha1"} {
		s := &Slinky{Version: version, cluster: c, namespace: namespace}
		_, err := c.client.Resource(s.resource(NodeSet)).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil {
			return s, nil
		} else if !apierrors.IsNotFound(err) {
			return nil, c.explain("list nodesets", err)
		}
	}
	return nil, refusal.Conflict.Errorf("Kubernetes (%s) serves neither v1beta1 nor v1alpha1 of %s. Install the Slinky operator's CRDs.", c.name, slinkyGroup)
}

func (s *Slinky) resource(kind Kind) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: slinkyGroup, Version: s.Version, Resource: strings.ToLower(string(kind)) + "s"}
}

// reference names an object or a Secret's key. Only v1alpha1 has the namespace.
type reference struct{ Name, Namespace, Key string }

// object holds what muster reads of any of the six kinds.
type object struct {
	Metadata metadata
	Spec     struct {
		ControllerRef, AccountingRef                                   reference
		SlurmKeyRef, JwtKeyRef, JwtHs256KeyRef, SssdConfRef, SecretRef reference
		Replicas                                                       *int
		ScalingMode, ClusterName, Username                             string
		External                                                       bool
	}
	Status struct {
		Replicas, ReadyReplicas                          int
		SlurmIdle, SlurmAllocated, SlurmDown, SlurmDrain int
		Selector, IssuedAt                               string
	}
}

func (o *object) replicas() int {
	if o.Spec.Replicas == nil {
		return 1
	}
	return *o.Spec.Replicas
}

func (s *Slinky) get(ctx context.Context, kind Kind, name string) (object, error) {
	return s.cluster.get[object](ctx, s.resource(kind), s.namespace, name)
}

// secret returns one key of a Secret.
func (s *Slinky) secret(ctx context.Context, ref reference) (string, error) {
	found, err := s.cluster.get[struct{ Data map[string][]byte }](ctx, core("secrets"), cmp.Or(ref.Namespace, s.namespace), ref.Name)
	if err == nil && len(found.Data[ref.Key]) == 0 {
		err = refusal.NotFound.Errorf("The Secret %s has nothing under %q.", ref.Name, ref.Key)
	}
	return string(found.Data[ref.Key]), err
}

// SlurmKey returns a Controller's auth/slurm key.
func (s *Slinky) SlurmKey(ctx context.Context, controller string) (string, error) {
	found, err := s.get(ctx, Controller, controller)
	if err != nil {
		return "", err
	}
	if found.Spec.SlurmKeyRef.Name == "" {
		return "", refusal.Conflict.Errorf("The Controller %s has no slurmKeyRef, so its key is not in Kubernetes.", controller)
	}
	return s.secret(ctx, found.Spec.SlurmKeyRef)
}

// JWT returns a Token's user and its present JWT. The operator rotates it, so do not keep it.
func (s *Slinky) JWT(ctx context.Context, token string) (user, jwt string, err error) {
	found, err := s.get(ctx, Token, token)
	if err != nil {
		return "", "", err
	}
	jwt, err = s.secret(ctx, reference{
		Name: cmp.Or(found.Spec.SecretRef.Name, token+"-jwt-"+found.Spec.Username),
		Key:  cmp.Or(found.Spec.SecretRef.Key, "SLURM_JWT"),
	})
	return found.Spec.Username, jwt, err
}

// Resource is the state of one of the operator's resources.
type Resource struct {
	Kind   Kind   `json:"kind"`
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
	// Broken lists its references that lead nowhere.
	Broken []string `json:"broken,omitempty"`
}

// Resources lists all six kinds and checks the references between them.
func (s *Slinky) Resources(ctx context.Context) ([]Resource, error) {
	kinds := []Kind{Controller, Accounting, RestAPI, NodeSet, LoginSet, Token}
	objects := map[Kind][]object{}
	for _, kind := range kinds {
		var err error
		if objects[kind], err = s.cluster.list[object](ctx, s.resource(kind), s.namespace, ""); err != nil {
			return nil, err
		}
	}
	var resources []Resource
	for _, kind := range kinds {
		for _, o := range objects[kind] {
			resources = append(resources, Resource{Kind: kind, Name: o.Metadata.Name, Detail: o.detail(kind), Broken: s.broken(ctx, kind, o, objects)})
		}
	}
	return resources, nil
}

func (s *Slinky) broken(ctx context.Context, kind Kind, o object, all map[Kind][]object) (broken []string) {
	follow := func(ref reference, to Kind) {
		elsewhere := ref.Namespace != "" && ref.Namespace != s.namespace
		if !elsewhere && !slices.ContainsFunc(all[to], func(other object) bool { return other.Metadata.Name == ref.Name }) {
			broken = append(broken, fmt.Sprintf("there is no %s %q", to, ref.Name))
		}
	}
	if kind == NodeSet || kind == LoginSet || kind == RestAPI {
		follow(o.Spec.ControllerRef, Controller)
	}
	if o.Spec.AccountingRef.Name != "" {
		follow(o.Spec.AccountingRef, Accounting)
	}
	for _, ref := range []reference{o.Spec.SlurmKeyRef, cmp.Or(o.Spec.JwtKeyRef, o.Spec.JwtHs256KeyRef), o.Spec.SssdConfRef} {
		// A Secret that muster has no right to read is not known to be missing.
		if ref.Name == "" {
			continue
		}
		if _, err := s.secret(ctx, ref); refusal.Is(err, refusal.NotFound) {
			broken = append(broken, fmt.Sprintf("there is no Secret %q with the key %q", ref.Name, ref.Key))
		}
	}
	return broken
}

func (o *object) detail(kind Kind) string {
	switch status := o.Status; {
	case o.Spec.External:
		return "external"
	case kind == Controller:
		return "cluster " + cmp.Or(o.Spec.ClusterName, o.Metadata.Name)
	case kind == NodeSet:
		return fmt.Sprintf("%d of %d ready; in Slurm %d idle, %d allocated, %d down, %d drained",
			status.ReadyReplicas, o.replicas(), status.SlurmIdle, status.SlurmAllocated, status.SlurmDown, status.SlurmDrain)
	case kind == LoginSet:
		return fmt.Sprintf("%d of %d pods", status.Replicas, o.replicas())
	case kind == RestAPI:
		return fmt.Sprintf("%d replicas wanted", o.replicas())
	case kind == Token:
		return fmt.Sprintf("for %s, issued %s", o.Spec.Username, cmp.Or(status.IssuedAt, "never"))
	}
	return ""
}
