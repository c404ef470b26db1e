// Package kube reads nodes from a Kubernetes cluster, and reads and scales the
// resources of the Slinky Slurm operator. It uses the dynamic client, so it
// works with whichever version of those resources the cluster serves.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster-ops/muster/internal/refusal"
)

const (
	requestTimeout = 15 * time.Second
	listChunk      = 500
)

// Cluster is one Kubernetes API server. It is safe for concurrent use.
type Cluster struct {
	name   string
	client dynamic.Interface
}

// Connect reads a kubeconfig file, or the pod's own service account if the path
// is empty. kubeContext may be empty. It makes no request. name is for messages.
func Connect(name, kubeconfig, kubeContext string) (*Cluster, error) {
	var settings *rest.Config
	var err error
	if kubeconfig == "" {
		settings, err = rest.InClusterConfig()
	} else {
		settings, err = readKubeconfig(kubeconfig, kubeContext)
	}
	if clientcmd.IsEmptyConfig(err) {
		return nil, refusal.Invalid.Errorf("Cannot set up kubernetes.%s: %s is empty or chooses no cluster. Set its current-context, or kubernetes.%[1]s.context.", name, kubeconfig)
	} else if err != nil {
		return nil, refusal.Invalid.Errorf("Cannot set up kubernetes.%s: %w. Point its kubeconfig at a file that kubectl can use.", name, err)
	}
	settings.Timeout, settings.QPS, settings.Burst = requestTimeout, 100, 200
	settings.UserAgent, settings.WarningHandler = "muster", rest.NoWarnings{}
	client, err := dynamic.NewForConfig(settings)
	if err != nil {
		return nil, refusal.Invalid.Errorf("Cannot set up kubernetes.%s: %w.", name, err)
	}
	return &Cluster{name: name, client: client}, nil
}

// readKubeconfig avoids client-go's deferred loader, which takes the pod's own
// cluster when the file chooses none.
func readKubeconfig(path, kubeContext string) (*rest.Config, error) {
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: path}
	file, err := rules.Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewNonInteractiveClientConfig(*file, kubeContext, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
}

// metadata is the part of an object's metadata that muster reads.
type metadata struct {
	Name              string
	Labels            map[string]string
	ResourceVersion   string
	DeletionTimestamp string
}

type condition struct{ Type, Status, Reason, Message string }

func core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}

func (c *Cluster) get[T any](ctx context.Context, resource schema.GroupVersionResource, namespace, name string) (object T, err error) {
	found, err := c.client.Resource(resource).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return object, c.explain(fmt.Sprintf("read %s %s/%s", resource.Resource, namespace, name), err)
	}
	return object, convert(found, &object)
}

func (c *Cluster) list[T any](ctx context.Context, resource schema.GroupVersionResource, namespace, selector string) ([]T, error) {
	var objects []T
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: listChunk}); ; {
		found, err := c.client.Resource(resource).Namespace(namespace).List(ctx, options)
		if err != nil {
			return nil, c.explain("list "+resource.Resource, err)
		}
		var chunk struct{ Items []T }
		if err := convert(found, &chunk); err != nil {
			return nil, err
		}
		if objects, options.Continue = append(objects, chunk.Items...), found.GetContinue(); options.Continue == "" {
			return objects, nil
		}
	}
}

func convert[T any](from json.Marshaler, to *T) error {
	data, err := from.MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, to)
	}
	if err != nil {
		return fmt.Errorf("read the answer of Kubernetes: %w", err)
	}
	return nil
}

// explain keeps the server's own words, which are an admission webhook's when one refuses.
func (c *Cluster) explain(action string, err error) error {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !answered || status.Status().Code >= 500 || apierrors.IsTooManyRequests(err):
		return refusal.Unavailable.Errorf("Kubernetes (%s) gave no answer when asked to %s: %w", c.name, action, err)
	case apierrors.IsNotFound(err):
		return refusal.NotFound.Errorf("Cannot %s in Kubernetes (%s): %w. Check the name and the namespace.", action, c.name, err)
	case apierrors.IsUnauthorized(err):
		return refusal.Invalid.Errorf("Kubernetes (%s) does not accept muster's credentials: %w. Renew those in its kubeconfig.", c.name, err)
	}
	return refusal.Conflict.Errorf("Kubernetes (%s) refused to %s: %w", c.name, action, err)
}
