package agent

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sessionsandbox/sessionsandbox/internal/agent/rest"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// signed guards /files, where a signature for one path and operation may stand in for the token.
func (a *Agent) signed(operation string, next rest.Handler) rest.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var err error
		query := r.URL.Query()
		switch token := r.Header.Get(envd.HeaderAccessToken); {
		case a.accepts(token):
		case token == "" && query.Has("signature"):
			err = checkSignature(query, operation, a.current().accessToken, time.Now())
		default:
			err = errors.New("the access token is missing or wrong")
		}
		if err == nil {
			_, err = a.userNamed(query.Get("username"))
		}
		if err != nil {
			return rest.Errorf(http.StatusUnauthorized, "%v", err)
		}
		return next(w, r)
	}
}

func checkSignature(query url.Values, operation, token string, now time.Time) error {
	fields := []string{query.Get("path"), operation, query.Get("username"), token}
	if expiry := query.Get("signature_expiration"); expiry != "" {
		if seconds, err := strconv.ParseInt(expiry, 10, 64); err != nil || seconds < now.Unix() {
			return errors.New("the signature has expired")
		}
		fields = append(fields, expiry)
	}
	digest := sha256.Sum256([]byte(strings.Join(fields, ":")))
	// Before /init the token is unknown here, and anyone could sign with the empty one.
	if token == "" || !SameToken(query.Get("signature"), "v1_"+base64.RawStdEncoding.EncodeToString(digest[:])) {
		return errors.New("the signature is wrong")
	}
	return nil
}
