package kubernetes

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/kubelab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

const (
	pools = `pools:
  gpu: {slinky: {kubernetes: prod, nodeSet: gpu}, max: 4}
  hasty: {slinky: {kubernetes: prod, nodeSet: gpu, readyTimeout: 2s}}
  login: {slinky: {kubernetes: prod, loginSet: login}}
`
	keys    = "slurmKeyRef: {name: slurm-auth-slurm, key: slurm.key}, jwtHs256KeyRef: {name: jwt, key: key}"
	ready   = "{type: Ready, status: 'True'}"
	serving = ready + ", {type: SlurmNodeStateIdle, status: 'True'}"
)

func (s slinky) nodeSet(t *testing.T, spec string) {
	t.Helper()
	s.put(t, "NodeSet", "gpu", "spec: {controllerRef: {name: main}, "+spec+"}, status: {selector: set=gpu, nodeSetHash: a}")
}

// pod does what the operator and a kubelet would.
func (s slinky) pod(t *testing.T, set string, ordinal int, conditions string) {
	t.Helper()
	s.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Pod, spec: {containers: [{name: main, image: registry.example.org/slurmd}]}, status: {conditions: [%s]},
  metadata: {name: %s-%d, namespace: slurm, labels: {set: %[2]s, nodeset.slinky.slurm.net/pod-hostname: n%[3]d}}}`, conditions, set, ordinal))
}

func (s slinky) awaitReplicas(t *testing.T, kind, name string, want int) {
	t.Helper()
	lab.Eventually(t, func() error {
		var set struct{ Spec struct{ Replicas int } }
		err := json.Unmarshal([]byte(s.Do(t, "GET", kubelab.Path(s.apiVersion, kind, "slurm", name), "")), &set)
		if err == nil && set.Spec.Replicas != want {
			err = fmt.Errorf("%s has %d replicas, want %d", name, set.Spec.Replicas, want)
		}
		return err
	})
}

func TestSlinky(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"v1beta1", "v1alpha1"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			cluster := startCluster(t)
			s := site.New(t, site.Options{Config: kubernetesConfig(cluster) + pools})
			s.CLI(t, "scale-up", "gpu").Want(t, 5, "Install the Slinky operator's CRDs")
			k := install(t, cluster, version)
			k.put(t, "Controller", "main", "spec: {clusterName: lab, accountingRef: {name: books}, "+keys+"}")
			k.nodeSet(t, "replicas: 0")
			k.put(t, "LoginSet", "login", "spec: {controllerRef: {name: mian}, replicas: 0, sssdConfRef: {name: sssd, key: conf}}, status: {selector: set=login}")
			for _, part := range []struct {
				name string
				test func(*testing.T, *site.Site, slinky)
			}{{"grows", grows}, {"shrinks", shrinks}, {"refuses", refuses}, {"reports", reports}} {
				if !t.Run(part.name, func(t *testing.T) { part.test(t, s, k) }) {
					return
				}
			}
		})
	}
}

func grows(t *testing.T, s *site.Site, k slinky) {
	id := s.Launch(t, "/api/v1/pools/gpu/scale-up", `{"count": 2}`)
	k.awaitReplicas(t, "NodeSet", "gpu", 2)
	s.Crash(t)
	k.pod(t, "gpu", 0, serving)
	k.pod(t, "gpu", 1, ready)
	awaitSaid(t, s, id, "gpu-1: ready, but not yet in Slurm")
	k.pod(t, "gpu", 1, serving)
	s.Await(t, id, store.Succeeded)
	s.CLI(t, "pools").Want(t, 0, "n[0-1]")

	k.pod(t, "gpu", 2, "{type: PodScheduled, status: 'False', reason: Unschedulable, message: no node has a GPU}")
	id = s.Launch(t, "/api/v1/pools/hasty/scale-up", `{"count": 1}`)
	s.Await(t, id, store.Failed, "timed out", "gpu-2: Unschedulable: no node has a GPU")
	k.pod(t, "gpu", 2, serving)
	s.CLI(t, "retry", fmt.Sprint(id)).Want(t, 0)
	k.awaitReplicas(t, "NodeSet", "gpu", 3)

	id = s.Launch(t, "/api/v1/pools/login/scale-up", `{}`)
	k.awaitReplicas(t, "LoginSet", "login", 1)
	k.pod(t, "login", 0, ready)
	s.Await(t, id, store.Succeeded)

	// An old pod that recovers is not the new one.
	k.pod(t, "login", 0, "{type: Ready, status: 'False'}")
	id = s.Launch(t, "/api/v1/pools/login/scale-up", `{}`)
	k.awaitReplicas(t, "LoginSet", "login", 2)
	k.pod(t, "login", 0, ready)
	k.pod(t, "login", 1, "{type: Ready, status: 'False', reason: Slow, message: still pulling}")
	awaitSaid(t, s, id, "1 of 2 pods serve, and the replicas stay at 2; login-1: Slow")
	k.pod(t, "login", 1, ready)
	s.Await(t, id, store.Succeeded)
}

func shrinks(t *testing.T, s *site.Site, k slinky) {
	s.CLI(t, "scale-down", "gpu").Want(t, 5, "has no RestApi", "busy pods")
	k.put(t, "RestApi", "rest", "spec: {controllerRef: {name: main}}")
	id := s.Launch(t, "/api/v1/pools/gpu/scale-down", `{"count": 1}`)
	k.awaitReplicas(t, "NodeSet", "gpu", 2)
	k.pod(t, "gpu", 2, ready+", {type: SlurmNodeStateDrain, status: 'True'}")
	awaitSaid(t, s, id, "still draining n2")
	s.CLI(t, "cancel", fmt.Sprint(id)).Want(t, 0)
	k.awaitReplicas(t, "NodeSet", "gpu", 3)

	id = s.Launch(t, "/api/v1/pools/gpu/scale-down", `{"count": 3}`)
	k.awaitReplicas(t, "NodeSet", "gpu", 0)
	for ordinal := range 3 {
		if s.GetRun(t, id).Status.Final() {
			t.Fatal("the run ended while pods were left")
		}
		k.Do(t, "DELETE", fmt.Sprint("/api/v1/namespaces/slurm/pods/gpu-", ordinal), "")
	}
	s.Await(t, id, store.Succeeded)
}

func refuses(t *testing.T, s *site.Site, k slinky) {
	s.CLI(t, "scale-up", "gpu", "5").Want(t, 5, "its max is 4")
	s.CLI(t, "scale-down", "gpu").Want(t, 5, "its min is 0")
	s.CLI(t, "scale-up", "gpu", "n1").Want(t, 2, "Give a count")
	s.CLI(t, "maintain", "gpu", "reboot=true").Want(t, 2, "is a Slinky set")
	k.nodeSet(t, "replicas: 0, scalingMode: DaemonSet")
	s.CLI(t, "scale-up", "gpu").Want(t, 5, "DaemonSet mode")
	k.nodeSet(t, "replicas: 0, scalingMode: StatefulSet")

	k.Define(t, "keda.sh/v1alpha1", "ScaledObject")
	for _, owner := range [][3]string{{"autoscaling/v2", "HorizontalPodAutoscaler", "maxReplicas: 3"}, {"keda.sh/v1alpha1", "ScaledObject", ""}} {
		k.Apply(t, fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: auto, namespace: slurm}, spec: {scaleTargetRef: {apiVersion: %s, kind: NodeSet, name: gpu}, %s}}", owner[0], owner[1], k.apiVersion, owner[2]))
		s.CLI(t, "scale-up", "gpu").Want(t, 5, owner[1]+" auto")
		k.Do(t, "DELETE", kubelab.Path(owner[0], owner[1], "slurm", "auto"), "")
	}

	const objection = "the budget for GPUs is used up"
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": %q, "allowed": false, "status": {"code": 409, "message": %q}}}`, review.Request.UID, objection)
	}))
	defer webhook.Close()
	k.Apply(t, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: budget}, webhooks: [{
  name: budget.example.org, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s},
  rules: [{apiGroups: [slinky.slurm.net], apiVersions: ["*"], operations: [UPDATE], resources: [nodesets]}]}]}`,
		webhook.URL, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))))
	lab.Eventually(t, func() error {
		touch := "apiVersion: " + k.apiVersion + "\nkind: NodeSet\nmetadata: {name: gpu, labels: {a: b}}\nspec: {controllerRef: {name: main}, replicas: 0}"
		if _, err := k.Try("PATCH", kubelab.Path(k.apiVersion, "NodeSet", "slurm", "gpu"), touch); err == nil || !strings.Contains(err.Error(), objection) {
			return fmt.Errorf("the webhook is not in force: %w", err)
		}
		return nil
	})
	refused := s.Await(t, s.Launch(t, "/api/v1/pools/gpu/scale-up", `{}`), store.Failed, objection)

	// A retry looks again for an owner.
	k.Apply(t, fmt.Sprintf("{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: late, namespace: slurm}, spec: {scaleTargetRef: {apiVersion: %s, kind: NodeSet, name: gpu}}}", k.apiVersion))
	s.CLI(t, "retry", fmt.Sprint(refused.ID)).Want(t, 1, "ScaledObject late")
}

func reports(t *testing.T, s *site.Site, k slinky) {
	k.put(t, "Accounting", "ledger", "spec: {external: true, externalConfig: {host: db.example.org, port: 6819}}")
	k.put(t, "Token", "muster", "spec: {username: muster, jwtHs256KeyRef: {name: jwt, key: key}}")
	said := s.CLI(t, "slinky").Want(t, 0, strings.TrimPrefix(k.apiVersion, "slinky.slurm.net/"),
		`Controller main is broken: there is no Accounting "books"`, `Controller main is broken: there is no Secret "slurm-auth-slurm"`,
		`LoginSet login is broken: there is no Controller "mian"`, "Accounting ledger: external", "RestApi rest", "NodeSet gpu: 0 of 0 ready", "Token muster: for muster").Stdout
	if n := strings.Count(said, "is broken"); n != 3 {
		t.Errorf("%d references are called broken, want 3:\n%s", n, said)
	}
}
