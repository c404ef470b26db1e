package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/task"
	"github.com/muster-ops/muster/store"
)

// MaxSecretBytes keeps a secret within what Linux allows one environment variable.
const MaxSecretBytes = 64 << 10

// SecretRequest stores a secret.
type SecretRequest struct {
	Named
	Value string `json:"value"`
}

// PutSecret stores a secret, encrypted, in place of any with its name.
func (o *Ops) PutSecret(ctx context.Context, c Caller, r SecretRequest) (store.Secret, error) {
	return o.asAdmin(ctx, c, act{verb: "secret.put", object: r.Name}, func(*act) (store.Secret, error) {
		switch err := checkName("secret", r.Name); {
		case err != nil:
			return store.Secret{}, err
		case r.Value == "":
			return store.Secret{}, refusal.Invalid.Errorf("The secret is empty. Check the variable or file that it came from.")
		case len(r.Value) > MaxSecretBytes:
			return store.Secret{}, refusal.TooLarge.Errorf("The secret is larger than the limit of %d KiB.", MaxSecretBytes>>10)
		case strings.Contains(r.Value, "\x00"):
			return store.Secret{}, refusal.Invalid.Errorf("The secret holds a NUL byte, which no environment variable can. Store it in base64.")
		}
		secret := store.Secret{Name: r.Name, Updated: time.Now(), Sealed: o.store.Seal(r.Value)}
		return secret, o.store.Secrets().Put(ctx, secret)
	})
}

// ListSecrets lists the names of the secrets. No action returns a value.
func (o *Ops) ListSecrets(ctx context.Context, c Caller, p store.Paging) (store.Page[store.Secret], error) {
	return o.list(ctx, c, store.Viewer, "secret.list", o.store.Secrets(), p)
}

// DeleteSecret removes a secret that no stored task or active run asks for.
func (o *Ops) DeleteSecret(ctx context.Context, c Caller, r Named) (None, error) {
	return o.asAdmin(ctx, c, act{verb: "secret.delete", object: r.Name}, func(*act) (None, error) {
		return None{}, o.store.Secrets().Delete(ctx, r.Name, func(*store.Secret) error { return o.secretUnused(ctx, r.Name) })
	})
}

func (o *Ops) secretUnused(ctx context.Context, name string) error {
	// A task that no longer parses cannot run, so it needs nothing.
	needs := func(t *task.Task, err error) bool {
		return err == nil && slices.ContainsFunc(t.Stages, func(s task.Stage) bool { return slices.Contains(s.Secrets, name) })
	}
	tasks, err := o.store.Tasks().List(ctx, store.Query{})
	if err != nil {
		return err
	}
	for _, stored := range tasks {
		if needs(task.Check(task.Source{Template: stored.Template, Values: stored.Values}, o.kinds)) {
			return inUse("secret", name, "the task "+stored.Name, "Change or delete that task first.")
		}
	}
	runs, err := o.store.Runs().List(ctx, store.ActiveRuns())
	if err != nil {
		return err
	}
	for _, run := range runs {
		plan, err := o.store.PlanOf(ctx, run)
		if err != nil {
			return err
		}
		if strings.Contains(plan.Text, name) && needs(task.Parse(plan.Text, o.kinds)) {
			return inUseByRun("secret", name, run)
		}
	}
	return nil
}

func inUseByRun(what, name string, run store.Run) error {
	return inUse(what, name, fmt.Sprintf("run %d, which is %s", run.ID, run.Status), "Wait for it or cancel it.")
}
