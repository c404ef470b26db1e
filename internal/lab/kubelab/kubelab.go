// Package kubelab runs a real Kubernetes API server and etcd on loopback, with
// no controllers, and lets a test play the Slinky operator's part.
package kubelab

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
	"k8s.io/client-go/rest"

	"github.com/muster-ops/muster/internal/lab"
)

// Namespace holds the Slinky resources.
const Namespace = "slurm"

// Cluster is an API server that lasts until the test ends.
type Cluster struct {
	// Kubeconfig is the file of the service account muster in the namespace
	// muster, which has only the rights that the test gives it.
	Kubeconfig string

	url    string
	client *http.Client
}

// Start starts a cluster with RBAC on.
func Start(t testing.TB) *Cluster {
	t.Helper()
	dir := t.TempDir()
	write := func(name, content string) string {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	keyFile := write("sa.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	admin, muster := rand.Text(), rand.Text()
	tokens := write("tokens.csv", admin+",admin,1,system:masters\n"+muster+",system:serviceaccount:muster:muster,2\n")
	etcd, address := "http://"+lab.FreeAddress(t), lab.FreeAddress(t)
	_, port, err := net.SplitHostPort(address)
	check(t, err)
	serve(t, dir, "etcd", "--data-dir", dir+"/etcd", "--unsafe-no-fsync", "--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://"+lab.FreeAddress(t))
	serve(t, dir, "kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port,
		"--endpoint-reconciler-type", "none", "--cert-dir", dir, "--token-auth-file", tokens, "--authorization-mode", "RBAC",
		"--service-account-issuer", "https://kubernetes.example.org", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--disable-admission-plugins", "ServiceAccount", "--enable-priority-and-fairness=false")

	c := &Cluster{url: "https://" + address}
	trusted := dir + "/apiserver.crt"
	lab.Eventually(t, func() (err error) {
		if err = lab.Listening(address); err != nil {
			return err
		}
		if c.client, err = rest.HTTPClientFor(&rest.Config{Host: c.url, BearerToken: admin, CAFile: trusted}); err == nil {
			_, err = c.Try("GET", "/readyz", "")
		}
		return err
	})
	c.Kubeconfig = write("kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: lab, contexts: [{name: lab, context: {cluster: lab, user: muster}}],
  clusters: [{name: lab, cluster: {server: %q, certificate-authority: %q}}], users: [{name: muster, user: {token: %s}}]}`, c.url, trusted, muster))
	c.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+Namespace+"}}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: muster}}")
	return c
}

func serve(t testing.TB, dir, program string, args ...string) {
	t.Helper()
	log, err := os.Create(filepath.Join(dir, program+".log"))
	check(t, err)
	cmd := exec.Command(lab.Tool(t, program), args...)
	cmd.Stdout, cmd.Stderr = log, log
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended by itself
		if _ = cmd.Wait(); cmd.ProcessState.Exited() {
			text, _ := os.ReadFile(log.Name())
			t.Errorf("%s ended early:\n%s", program, text)
		}
		check(t, log.Close())
	})
}

// Try sends a request as the cluster's admin. A PATCH is a server-side apply of YAML.
func (c *Cluster) Try(method, path, body string) (string, error) {
	request, err := http.NewRequest(method, c.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	if method == http.MethodPatch {
		request.URL.RawQuery = "fieldManager=lab&force=true&fieldValidation=Strict"
		request.Header.Set("Content-Type", "application/apply-patch+yaml")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= 300 {
		err = fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return string(answer), err
}

// Do is Try that fails the test on an error.
func (c *Cluster) Do(t testing.TB, method, path, body string) string {
	t.Helper()
	answer, err := c.Try(method, path, body)
	check(t, err)
	return answer
}

// Apply creates or updates the objects of a YAML stream, their status included.
// Unknown fields are errors.
func (c *Cluster) Apply(t testing.TB, manifests string) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(manifests))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		var object struct {
			APIVersion string `yaml:"apiVersion"`
			Kind       string
			Metadata   struct{ Name, Namespace string }
			Status     yaml.Node
		}
		check(t, document.Decode(&object))
		document.Content[0].Style = 0 // in flow style, the server would take it for JSON
		body, err := yaml.Marshal(&document)
		check(t, err)
		path := Path(object.APIVersion, object.Kind, object.Metadata.Namespace, object.Metadata.Name)
		c.Do(t, http.MethodPatch, path, string(body))
		if !object.Status.IsZero() && object.Kind != "CustomResourceDefinition" {
			c.Do(t, http.MethodPatch, path+"/status", string(body))
		}
	}
}

// Path returns an object's place in the API.
func Path(apiVersion, kind, namespace, name string) string {
	path := "/apis/" + apiVersion
	if apiVersion == "v1" {
		path = "/api/v1"
	}
	if namespace != "" {
		path += "/namespaces/" + namespace
	}
	return path + "/" + plural(kind) + "/" + name
}

func plural(kind string) string {
	if stem, found := strings.CutSuffix(strings.ToLower(kind), "y"); found {
		return stem + "ies"
	}
	return strings.ToLower(kind) + "s"
}

// Define installs a namespaced kind that takes any fields, and waits until it is served.
func (c *Cluster) Define(t testing.TB, apiVersion, kind string) {
	t.Helper()
	group, version, _ := strings.Cut(apiVersion, "/")
	c.Apply(t, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  scope: Namespaced
  names: {plural: %[1]s, kind: %[3]s}
  versions:
    - {name: %[4]s, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, plural(kind), group, kind, version))
	c.AwaitKind(t, apiVersion, kind)
}

// AwaitKind waits until a kind is served.
func (c *Cluster) AwaitKind(t testing.TB, apiVersion, kind string) {
	t.Helper()
	lab.Eventually(t, func() error {
		_, err := c.Try("GET", Path(apiVersion, kind, Namespace, ""), "")
		return err
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("kubelab: %v", err)
	}
}
