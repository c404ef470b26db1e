package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/muster-ops/muster/internal/config"
	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
	"github.com/muster-ops/muster/store/docdb"
)

// Backup copies the configured store to path, beside any server that is using
// it. The file appears only when whole, and is readable by its owner only. It
// may replace an earlier backup, but no other file.
func Backup(ctx context.Context, c *config.Config, path string) (summary store.BackupSummary, err error) {
	if old, err := os.Open(path); err == nil {
		info, err := old.Stat()
		replaceable := err == nil && info.Mode().IsRegular() && (info.Size() == 0 || store.IsBackup(old))
		if _ = old.Close(); !replaceable {
			return summary, refusal.Conflict.Errorf("%s exists and is not a muster backup, so it was left alone. Give the name of a new file.", path)
		}
	}
	var db docdb.DB
	if _, shared := c.Mongo(); shared {
		db, err = OpenDB(ctx, c)
	} else {
		db, err = docdb.OpenSQLiteReadOnly(ctx, c.DataDir)
	}
	if err != nil {
		return summary, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return summary, refusal.Invalid.Errorf("Cannot write %s: %w.", path, err)
	}
	defer func() { err = errors.Join(err, file.Cleanup()) }()
	if summary, err = store.Backup(ctx, db, file); err != nil {
		return summary, err
	}
	return summary, file.CloseAtomicallyReplace()
}

// Restore fills the configured store, which must be empty, from the backup at path.
func Restore(ctx context.Context, c *config.Config, path string) (store.BackupSummary, error) {
	file, err := os.Open(path)
	if err != nil {
		return store.BackupSummary{}, refusal.Invalid.Errorf("Cannot %w.", err)
	}
	defer file.Close()
	key := c.EncryptionKey
	if key == "" {
		kept, err := os.ReadFile(filepath.Join(c.DataDir, KeyFile))
		if err != nil {
			return store.BackupSummary{}, refusal.Invalid.Errorf("The backup's encryption key is missing (%w). Copy the old server's %s into %s, or set encryptionKey in the config to its text.", err, KeyFile, c.DataDir)
		}
		key = plain.Text(string(kept))
	}
	return store.Restore(ctx, file, key, func() (docdb.DB, error) { return OpenDB(ctx, c) })
}

// DescribeStore names the configured store, without credentials.
func DescribeStore(c *config.Config) string {
	if mongo, shared := c.Mongo(); shared {
		return fmt.Sprintf("the MongoDB database %q", mongo.Database)
	}
	return filepath.Join(c.DataDir, docdb.SQLiteFile)
}

// DescribeKey says where the encryption key is kept.
func DescribeKey(c *config.Config) string {
	if c.EncryptionKey != "" {
		return "the config's encryptionKey"
	}
	return filepath.Join(c.DataDir, KeyFile)
}
