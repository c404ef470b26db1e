package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// loginFlags describe a login. Secrets come from files, since any user of the
// machine can read a process's arguments.
type loginFlags struct {
	spec ops.LoginSpec
	// files has the name of the file for each secret.
	files store.LoginSecrets
}

func (l *loginFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&l.spec.Username, "user", "u", "", "the SSH `user` (default root)")
	flags.IntVarP(&l.spec.Port, "port", "p", 0, "the SSH `port` (default 22)")
	flags.BoolVar(&l.spec.Agent, "agent", false, "log in with the SSH agent of the server's process")
	flags.StringVarP(&l.files.SSHKey, "key", "i", "", "the private key's `file`")
	flags.StringVar(&l.files.Certificate, "certificate", "", "the key's certificate `file`")
	flags.StringVar(&l.files.Passphrase, "passphrase-file", "", "the `file` with the key's passphrase, or - to type it")
	flags.StringVar(&l.files.Password, "password-file", "", "the `file` with the password, or - to type it")
	flags.StringVar(&l.files.SudoPassword, "sudo-password-file", "", "the `file` with sudo's password, or - to type it")
}

func (l *loginFlags) read(ctx context.Context, a *app) (spec ops.LoginSpec, err error) {
	spec = l.spec
	if spec.Certificate, err = a.readText(l.files.Certificate); err != nil {
		return spec, err
	}
	for _, secret := range []struct {
		what, file string
		into       *string
	}{
		{"The key", l.files.SSHKey, &spec.SSHKey},
		{"The passphrase", l.files.Passphrase, &spec.Passphrase},
		{"The password", l.files.Password, &spec.Password},
		{"The sudo password", l.files.SudoPassword, &spec.SudoPassword},
	} {
		if *secret.into, err = a.readSecret(ctx, secret.what, secret.file); err != nil {
			break
		}
	}
	return spec, err
}

func (a *app) credentialCommand() *cobra.Command {
	var login loginFlags
	add := &cobra.Command{
		Use: "add NAME", Short: "Store a login for hosts to refer to, or replace it", Args: cobra.ExactArgs(1),
		Example: "  muster credential add fleet --user ops --key ~/.ssh/id_ed25519",
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, err := login.read(cmd.Context(), a)
			if err != nil {
				return err
			}
			return a.show(cmd.Context(), api.PutCredential, ops.CredentialRequest{Name: args[0], LoginSpec: spec},
				func(c store.Credential) { a.say("Stored the credential %s.", c.Name) })
		},
	}
	login.addTo(add)
	return catalogue[store.Credential]{
		noun: "credential", list: api.ListCredentials, remove: api.DeleteCredential,
		empty: "There are no credentials. Add one with `muster credential add`.", header: "NAME USER PORT",
		row: func(c store.Credential) []string { return []string{c.Name, c.Login.Username, number(c.Login.Port)} },
	}.command(a, "Store, list and delete named logins", add)
}

func (a *app) secretCommand() *cobra.Command {
	var file string
	set := &cobra.Command{
		Use: "set NAME", Aliases: []string{"add"}, Short: "Store a secret, typed or read from standard input", Args: cobra.ExactArgs(1),
		Example: "  muster secret set db-password < password.txt",
		RunE: func(cmd *cobra.Command, args []string) error {
			value, err := a.readSecret(cmd.Context(), "The secret", cmp.Or(file, "-"))
			if err != nil {
				return err
			}
			return a.show(cmd.Context(), api.PutSecret, ops.SecretRequest{Name: args[0], Value: value},
				func(s store.Secret) { a.say("Stored the secret %s.", s.Name) })
		},
	}
	set.Flags().StringVarP(&file, "file", "f", "", "read it from this `file`")
	return catalogue[store.Secret]{
		noun: "secret", list: api.ListSecrets, remove: api.DeleteSecret,
		empty: "There are no secrets. Store one with `muster secret set`.", header: "NAME UPDATED",
		row: func(s store.Secret) []string { return []string{s.Name, clock(s.Updated)} },
	}.command(a, "Store, list and delete secrets for stages", set)
}
