package ops

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store"
)

// SessionLife is how long a sign-in to the console lasts.
const SessionLife = 12 * time.Hour

func expiryPrefix(at time.Time) string { return fmt.Sprintf("%012d.", at.Unix()) }

func sessionID(cookie string) string {
	expiry, _, _ := strings.Cut(cookie, ".")
	return plain.Clip(expiry, 12) + "." + store.HashToken(cookie)
}

// SignIn keeps the proof of an authenticated caller and returns the cookie that
// stands for it. The proof is checked anew on each use, so revoking a token or
// changing the password ends its sessions. Neither the store nor the cookie
// alone gives it away.
func (o *Ops) SignIn(ctx context.Context, c Caller, proof Proof) (cookie string, err error) {
	now := time.Now()
	cookie = expiryPrefix(now.Add(SessionLife)) + rand.Text()
	box, err := secret.NewBox(cookie)
	if err != nil {
		return "", err
	}
	plain, err := json.Marshal(proof)
	if err != nil {
		return "", fmt.Errorf("encode a session: %w", err)
	}
	if err := o.store.Sessions().DeleteAll(ctx, store.Query{Before: expiryPrefix(now)}); err != nil {
		return "", err
	}
	return cookie, o.audited(ctx, c, act{verb: "console.sign-in"}, o.store.Sessions().Insert(ctx, store.Session{ID: sessionID(cookie), Proof: box.Seal(plain)}))
}

// SignInRefused audits a sign-in with a wrong proof, and returns why. It leaves
// out the name, into whose field people also type passwords.
func (o *Ops) SignInRefused(ctx context.Context, from string, why error) error {
	return o.audited(ctx, Caller{ID: "unknown", Via: "console", From: from}, act{verb: "console.sign-in"}, why)
}

// SessionProof returns the proof that a cookie stands for.
func (o *Ops) SessionProof(ctx context.Context, cookie string) (proof Proof, err error) {
	ended := refusal.Unauthenticated.Errorf("Your sign-in has ended. Sign in again.")
	session, err := o.store.Sessions().Get(ctx, sessionID(cookie))
	if refusal.Is(err, refusal.NotFound) || cookie < expiryPrefix(time.Now()) {
		return proof, ended
	} else if err != nil {
		return proof, err
	}
	box, err := secret.NewBox(cookie)
	if err != nil {
		return proof, err
	}
	plain, err := box.Open(session.Proof)
	if err == nil {
		err = json.Unmarshal(plain, &proof)
	}
	return proof, err
}

// SignOut ends a session on every replica.
func (o *Ops) SignOut(ctx context.Context, cookie string) error {
	if err := o.store.Sessions().Delete(ctx, sessionID(cookie), nil); !refusal.Is(err, refusal.NotFound) {
		return err
	}
	return nil
}
