package handlers

import (
	"crypto/tls"
	"log/slog"
	"sync"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
)

// certificateAge is how soon a renewed certificate is picked up.
const certificateAge = time.Minute

// tlsConfig returns nil when no certificate is configured.
func tlsConfig(certFile, keyFile string, log *slog.Logger) (*tls.Config, error) {
	if certFile == "" {
		return nil, nil
	}
	first, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, refusal.Invalid.Errorf("The TLS certificate and key cannot be loaded: %w. Check the files named under tls.", err)
	}
	var mu sync.Mutex // guards current and loaded
	current, loaded := &first, time.Now()
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			mu.Lock()
			defer mu.Unlock()
			if time.Since(loaded) > certificateAge {
				loaded = time.Now()
				if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
					current = &renewed
				} else {
					log.Warn("keeping the previous TLS certificate", "error", err)
				}
			}
			return current, nil
		},
	}, nil
}
