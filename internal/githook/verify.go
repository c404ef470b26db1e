package githook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
)

const signatureLife = 5 * time.Minute

// Header returns a request's header, or "".
type Header func(name string) string

// VerifyGitLab checks each proof that is configured. With none, it accepts nothing.
func VerifyGitLab(c config.GitLab, header Header, body []byte, now time.Time) error {
	key := c.SigningKey()
	if c.Secret == "" && key == nil {
		return refusal.Unauthenticated.Errorf("GitLab's webhooks are off. Set gitlab.secret or gitlab.signingToken in muster's config.")
	}
	if c.Secret != "" && !secret.Equal(header("X-Gitlab-Token"), c.Secret) {
		return refusal.Unauthenticated.Errorf("The secret token is wrong or missing. Give the webhook the text of muster's gitlab.secret.")
	}
	if key == nil {
		return nil
	}
	stamp := header("webhook-timestamp")
	want := "v1," + base64.StdEncoding.EncodeToString(sign(key, []byte(header("webhook-id")+"."+stamp+"."), body))
	if !slices.ContainsFunc(strings.Fields(header("webhook-signature")), func(given string) bool { return secret.Equal(given, want) }) {
		return refusal.Unauthenticated.Errorf("The signature is wrong or missing. Set muster's gitlab.signingToken to the webhook's signing token.")
	}
	if sent, err := strconv.ParseInt(stamp, 10, 64); err != nil || now.Sub(time.Unix(sent, 0)).Abs() > signatureLife {
		return refusal.Unauthenticated.Errorf("The signature is more than %s from muster's clock. Check both clocks, and resend.", signatureLife)
	}
	return nil
}

// VerifyGitHub checks the signature. With no secret configured, it accepts nothing.
func VerifyGitHub(c config.GitHub, header Header, body []byte) error {
	if c.Secret == "" {
		return refusal.Unauthenticated.Errorf("GitHub's webhooks are off. Set github.secret in muster's config.")
	}
	if !secret.Equal(header("X-Hub-Signature-256"), "sha256="+hex.EncodeToString(sign([]byte(c.Secret), body))) {
		return refusal.Unauthenticated.Errorf("The signature is wrong or missing. Give the webhook the text of muster's github.secret.")
	}
	return nil
}

func sign(key []byte, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}
