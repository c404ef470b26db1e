package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/secret"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
)

// Files in the data folder that only muster's own user can read.
const (
	// AdminTokenFile holds an admin token that this server alone accepts.
	AdminTokenFile = "admin.token"
	// KeyFile holds the encryption key when the config has none.
	KeyFile = "encryption.key"
)

// OpenDB opens the database that the config names.
func OpenDB(ctx context.Context, c *config.Config) (docdb.DB, error) {
	if mongo, configured := c.Mongo(); configured {
		return docdb.OpenMongo(ctx, docdb.MongoOptions{
			URI: mongo.URI, Database: mongo.Database, Username: mongo.Username, Password: mongo.Password, AuthSource: mongo.AuthSource,
		})
	}
	return docdb.OpenSQLite(ctx, c.DataDir)
}

// OpenStore opens the store, and for a new one makes a key if the config has none.
func OpenStore(ctx context.Context, c *config.Config) (*store.Store, error) {
	db, err := OpenDB(ctx, c)
	if err != nil {
		return nil, err
	}
	key, made := c.EncryptionKey, false
	if key == "" {
		key, made, err = fileOnce(c.DataDir, KeyFile, secret.GenerateKey)
	}
	var s *store.Store
	if err == nil {
		s, err = store.Open(ctx, db, key)
	}
	if err == nil {
		return s, nil
	}
	if made && refusal.Is(err, refusal.Conflict) {
		// The store was there before this key, which opens nothing.
		path := filepath.Join(c.DataDir, KeyFile)
		if errors.Is(err, secret.ErrWrongKey) {
			err = refusal.Conflict.Errorf("The store's encryption key is missing. Set encryptionKey in the config to the key it was created with, or put back %s.", path)
		}
		err = errors.Join(err, os.Remove(path))
	}
	return nil, errors.Join(err, db.Close())
}

// fileOnce returns the line in a private file, which it first makes if there is none.
func fileOnce(folder, name string, generate func() string) (line string, made bool, err error) {
	path := filepath.Join(folder, name)
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		content, made = []byte(generate()+"\n"), true
		if err = os.MkdirAll(folder, 0o700); err == nil {
			err = renameio.WriteFile(path, content, 0o600)
		}
	}
	if err != nil {
		return "", false, fmt.Errorf("cannot use the data folder (set dataDir to one that muster may write): %w", err)
	}
	if line = strings.TrimSpace(plain.Text(string(content))); line == "" {
		return "", false, refusal.Invalid.Errorf("%s is empty. Put its content back, or delete it.", path)
	}
	return line, made, nil
}
