// Package fingerprint gives a value a short name that changes when the value does. Statuses, labels and
// sandboxes store such names, so a change to how they are made would have every session staged and set up again.
package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Of returns that many hex digits, at most 64, of the SHA-256 of the values' JSON. They must have a JSON form.
func Of(digits int, values ...any) string {
	digest := sha256.New()
	_ = json.NewEncoder(digest).Encode(values)
	return hex.EncodeToString(digest.Sum(nil))[:digits]
}
