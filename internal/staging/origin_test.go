package staging_test

import (
	"bytes"
	"net/http"
	"sync/atomic"
	"time"
)

// origin serves one file that can change, expire and break.
type origin struct {
	url            string
	content        atomic.Pointer[[]byte]
	status         atomic.Int64
	requests, sent atomic.Int64
	// cutAfter, unless zero, breaks each response after that many bytes.
	cutAfter atomic.Int64
	// plain leaves out the ETag, and ignores ranges.
	plain atomic.Bool
}

func newOrigin(content []byte) *origin {
	o := &origin{}
	o.content.Store(&content)
	o.url = serve(o.ServeHTTP) + "/file?signature=hush"
	return o
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	o.requests.Add(1)
	if status := o.status.Load(); status != 0 {
		http.Error(w, "an error page", int(status))
		return
	}
	content := *o.content.Load()
	if o.plain.Load() {
		r.Header.Del("Range")
	} else {
		w.Header().Set("ETag", `"`+sum(content)+`"`)
	}
	http.ServeContent(&cuttingWriter{ResponseWriter: w, origin: o}, r, "", time.Time{}, bytes.NewReader(content))
}

type cuttingWriter struct {
	http.ResponseWriter
	origin  *origin
	written int64
}

func (c *cuttingWriter) Write(p []byte) (int, error) {
	if cut := c.origin.cutAfter.Load(); cut > 0 && c.written >= cut {
		c.ResponseWriter.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}
	c.written += int64(len(p))
	c.origin.sent.Add(int64(len(p)))
	return c.ResponseWriter.Write(p)
}
