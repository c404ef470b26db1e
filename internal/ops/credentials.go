package ops

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-ops/muster/internal/fleet"
	"github.com/muster-ops/muster/internal/hostlist"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/remote"
	"github.com/muster-ops/muster/store"
)

// maxLoginBytes is far above a 16,384-bit RSA key with its certificate.
const maxLoginBytes = 64 << 10

// LoginSpec is a login as an admin gives it, secrets in clear.
type LoginSpec struct {
	Username           string `json:"username,omitempty" yaml:"username"`
	Port               int    `json:"port,omitempty" yaml:"port"`
	Agent              bool   `json:"agent,omitempty" yaml:"agent"`
	store.LoginSecrets `yaml:",inline"`
}

// sealer checks and encrypts logins. It remembers them, because opening a key
// with a passphrase is slow by design and thousands of hosts may share one.
type sealer struct {
	store  *store.Store
	sealed map[store.LoginSecrets][]byte
}

func (o *Ops) newSealer() sealer { return sealer{o.store, map[store.LoginSecrets][]byte{}} }

func (s sealer) seal(spec LoginSpec) (store.Login, error) {
	login := store.Login{Username: strings.TrimSpace(spec.Username), Port: spec.Port, Agent: spec.Agent}
	if spec.Port < 0 || spec.Port > 65535 {
		return login, refusal.Invalid.Errorf("The port %d is out of range. Use 1 to 65535.", spec.Port)
	}
	if len(login.Username) > 256 || strings.ContainsFunc(login.Username, unicode.IsControl) {
		return login, refusal.Invalid.Errorf("%.80q is not a user name. One has up to 256 bytes and no control characters.", login.Username)
	}
	var known bool
	if login.Sealed, known = s.sealed[spec.LoginSecrets]; known {
		return login, nil
	}
	if len(spec.Password)+len(spec.SSHKey)+len(spec.Passphrase)+len(spec.Certificate)+len(spec.SudoPassword) > maxLoginBytes {
		return login, refusal.TooLarge.Errorf("The login's secrets are larger than %d KiB. Check that the right file was given as the key.", maxLoginBytes>>10)
	}
	err := remote.CheckLogin(remote.Login{PrivateKey: spec.SSHKey, Passphrase: spec.Passphrase, Certificate: spec.Certificate, SudoPassword: spec.SudoPassword})
	if err != nil {
		return login, refusal.Invalid.Errorf("The login cannot work: %w.", err)
	}
	if login.Sealed, err = s.store.SealLogin(spec.LoginSecrets); err == nil {
		s.sealed[spec.LoginSecrets] = login.Sealed
	}
	return login, err
}

// CredentialRequest stores a named login.
type CredentialRequest struct {
	Named
	LoginSpec
}

// PutCredential stores a credential in place of any with its name. The hosts
// that refer to it use the new one from their next connection.
func (o *Ops) PutCredential(ctx context.Context, c Caller, r CredentialRequest) (store.Credential, error) {
	return o.asAdmin(ctx, c, act{verb: "credential.put", object: r.Name}, func(*act) (store.Credential, error) {
		if err := checkName("credential", r.Name); err != nil {
			return store.Credential{}, err
		}
		if r.SSHKey == "" && r.Password == "" && !r.Agent {
			return store.Credential{}, refusal.Invalid.Errorf("The credential has no way to log in. Give it a key, a password or the agent.")
		}
		login, err := o.newSealer().seal(r.LoginSpec)
		if err != nil {
			return store.Credential{}, err
		}
		credential := store.Credential{Name: r.Name, Login: login}
		if err := o.store.Credentials().Put(ctx, credential); err != nil {
			return store.Credential{}, err
		}
		return credential, o.forgetRefusals(ctx, r.Name)
	})
}

// forgetRefusals lets timed refreshes try again the hosts that refused a credential.
func (o *Ops) forgetRefusals(ctx context.Context, credential string) error {
	hosts, err := o.store.Hosts().List(ctx, store.HostsWithCredential(credential))
	if err != nil {
		return err
	}
	hosts = slices.DeleteFunc(hosts, func(h store.Host) bool { return !h.Facts.LoginRefused })
	return o.store.Hosts().UpdateEach(ctx, hostIDs(hosts), func(h *store.Host) error {
		h.Facts.LoginRefused = false
		return nil
	})
}

// ListCredentials lists credentials by name, without their secrets.
func (o *Ops) ListCredentials(ctx context.Context, c Caller, p store.Paging) (store.Page[store.Credential], error) {
	return o.list(ctx, c, store.Viewer, "credential.list", o.store.Credentials(), p)
}

// DeleteCredential removes a credential that no host or inventory refers to.
func (o *Ops) DeleteCredential(ctx context.Context, c Caller, r Named) (None, error) {
	return o.asAdmin(ctx, c, act{verb: "credential.delete", object: r.Name}, func(*act) (None, error) {
		return None{}, o.store.Credentials().Delete(ctx, r.Name, func(*store.Credential) error { return o.credentialUnused(ctx, r.Name) })
	})
}

func (o *Ops) credentialUnused(ctx context.Context, name string) error {
	hosts, err := o.store.Hosts().List(ctx, store.HostsWithCredential(name))
	if err != nil {
		return err
	}
	if len(hosts) > 0 {
		return inUse("credential", name, hostlist.Fold(fleet.Names(hosts)), "Give those hosts another login first.")
	}
	inventories, err := o.store.Inventories().List(ctx, store.InventoriesWithCredential(name))
	if len(inventories) > 0 {
		return inUse("credential", name, "the inventory "+inventories[0].Name, "Change or delete that inventory first.")
	}
	return err
}
