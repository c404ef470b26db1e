package ops

import (
	"context"
	"strings"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/store"
)

func checkHostKeys(keys []string) ([]string, error) {
	var clean []string
	for _, key := range keys {
		if strings.Contains(key, "PRIVATE KEY") {
			return nil, refusal.Invalid.Errorf("A private key was given as a host key. Give the text of the host's .pub file.")
		}
		if _, err := remote.Fingerprint(key); err != nil {
			return nil, err
		}
		clean = append(clean, strings.TrimSpace(plain.Text(key)))
	}
	return clean, nil
}

// TrustRequest pins a new host key. With neither field set, the refusal gives
// the fingerprint that the host shows.
type TrustRequest struct {
	Named
	// Key is the public key in authorized_keys form.
	Key string `json:"key,omitempty"`
	// Fingerprint, as ssh-keygen -l prints it, stands for the key that the host shows now.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// TrustHost replaces a host's pinned keys with the one that the admin vouches for.
func (o *Ops) TrustHost(ctx context.Context, c Caller, r TrustRequest) (store.Host, error) {
	return o.asAdmin(ctx, c, act{verb: "host.trust", object: r.Name}, func(a *act) (store.Host, error) {
		_, keys, err := o.vouchedKeys(ctx, r, a)
		if err != nil {
			return store.Host{}, err
		}
		return o.pinKeys(ctx, r.Name, keys)
	})
}

// vouchedKeys returns the key that the request stands for, and names it in the act.
func (o *Ops) vouchedKeys(ctx context.Context, r TrustRequest, a *act) (target remote.Target, keys []string, err error) {
	if target, err = o.fleet.Target(ctx, r.Name); err != nil {
		return target, nil, err
	}
	a.hosts = target.Name
	key := r.Key
	if key == "" {
		if key, err = o.fleet.Pool().HostKey(ctx, target); err != nil {
			return target, nil, err
		}
	}
	if keys, err = checkHostKeys([]string{key}); err != nil {
		return target, nil, err
	}
	a.object, _ = remote.Fingerprint(key) // checkHostKeys has read it
	switch want := strings.TrimSpace(r.Fingerprint); {
	case want == "" && r.Key == "":
		return target, nil, refusal.Invalid.Errorf("%s shows the key %s. Compare it with ssh-keygen -l on the host's console, then give it as the fingerprint.", target.Name, a.object)
	case want != "" && want != a.object:
		return target, nil, refusal.Conflict.Errorf("The key of %s is %s, not %.80s, so it was not trusted. Another machine may be answering at its address.", target.Name, a.object, want)
	}
	return target, keys, nil
}

func (o *Ops) pinKeys(ctx context.Context, name string, keys []string) (store.Host, error) {
	host, err := o.store.Hosts().Update(ctx, store.HostID(name), func(h *store.Host) error {
		h.HostKeys = keys
		return nil
	})
	return shown(host), err
}
