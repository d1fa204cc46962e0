//go:build busybox

package staging_test

import (
	"bytes"
	"io"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
)

var _ = Describe("With BusyBox alone", func() {
	describeTools(func() *world {
		w := newWorld()
		w.replaceWith(map[string]any{"envVars": map[string]string{"PATH": "/bb"}})
		w.sh(`PATH=/bin:/usr/bin; mkdir /bb && busybox --install -s /bb`)
		// The two paths are of one length, so the request stays well formed.
		w.rewrite = func(r *http.Request) {
			if r.URL.Path != "/files" {
				body, _ := io.ReadAll(r.Body)
				r.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte("/bin/sh"), []byte("/bb/ash"), 1)))
			}
		}
		return w
	})
})
