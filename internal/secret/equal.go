package secret

import (
	"crypto/sha256"
	"crypto/subtle"
)

// Equal compares two secrets in a time that gives away neither their content nor their length.
func Equal(a, b string) bool {
	hashA, hashB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(hashA[:], hashB[:]) == 1
}
