package kubernetes

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/muster-ops/muster/internal/lab"
	"github.com/muster-ops/muster/internal/lab/site"
	"github.com/muster-ops/muster/store"
)

func TestHostJoinsAndSlurmrestdAnswersWithTheOperatorsSecrets(t *testing.T) {
	t.Parallel()
	const keyFile = "/etc/slurm/slurm.key"
	l := lab.New(t, lab.Options{Nodes: 1, Release: lab.Debian13, Slurm: &lab.Slurm{REST: true}})
	ctl := l.Controller
	jwt := strings.TrimPrefix(ctl.Exec(t, "scontrol token username=slurm lifespan=7200"), "SLURM_JWT=")
	ctl.StopSlurmctld(t)
	ctl.Exec(t, `head -c 1024 /dev/urandom | install -o slurm -m 600 /dev/stdin "$1"
		install -d -o slurm /run/slurmctld /run/slurm
		printf 'AuthType=auth/slurm\nCredType=cred/slurm\n' >>`+lab.SlurmConf, keyFile)
	ctl.StartSlurmctld(t)

	k := install(t, startCluster(t), "v1beta1")
	k.put(t, "Controller", "main", "spec: {clusterName: lab, "+keys+"}")
	k.put(t, "Token", "muster", "spec: {username: slurm, secretRef: {name: muster-jwt-muster, key: SLURM_JWT}, jwtHs256KeyRef: {name: jwt, key: key}}")
	secret := func(name, key, value string) {
		k.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: slurm}, data: {%s: %q}}", name, key, base64.StdEncoding.EncodeToString([]byte(value))))
	}
	// With a keyFile that does not exist, the key can come from nowhere else.
	s := site.New(t, site.Options{Lab: l, Config: kubernetesConfig(k.Cluster) + fmt.Sprintf(`clusters:
  main: {controller: ctl, keyFile: /nowhere, slurmrestd: {url: "http://%s:%d"}, slinky: {kubernetes: prod, controller: main, token: muster}}
pools:
  gpu: {cluster: main, group: nodes, partition: main, features: [pool]}
`, ctl.Address, lab.RESTPort)})

	s.CLI(t, "scale-up", "gpu").Want(t, 1, "slurm-auth-slurm")
	secret("slurm-auth-slurm", "slurm.key", ctl.ReadFile(t, keyFile))
	s.Await(t, s.Launch(t, "/api/v1/pools/gpu/scale-up", "{}"), store.Succeeded, "1 joined")

	secret("muster-jwt-muster", "SLURM_JWT", jwt+"x")
	s.CLI(t, "health").Want(t, 1, "slinky.token")
	secret("muster-jwt-muster", "SLURM_JWT", jwt)
	s.CLI(t, "health").Want(t, 0, "takes muster's token")
}
