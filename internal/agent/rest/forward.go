package rest

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"sync"
)

// Forward streams r, which may be a WebSocket, to address and its answer back. The Host header stays.
// If no answer comes, the client gets what refusal makes of the cause.
func Forward(w http.ResponseWriter, r *http.Request, via http.RoundTripper, address string, refusal func(error) error) {
	// Otherwise the answer's first byte closes a request body that the transport is still reading.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer func() { _ = r.Body.Close() }()

	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "http", address
			p.Out.URL.RawQuery = p.In.URL.RawQuery
		},
		Transport:    via,
		BufferPool:   buffers,
		ErrorLog:     quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { WriteError(w, refusal(err)) },
	}
	proxy.ServeHTTP(w, r)
}

// Streams are cut as a matter of course, and the client is the one to hear of it.
var quiet = log.New(io.Discard, "", 0)

const bufferBytes = 64 << 10

var buffers = &bufferPool{sync.Pool{New: func() any { return new([bufferBytes]byte) }}}

type bufferPool struct{ pool sync.Pool }

func (b *bufferPool) Get() []byte {
	buffer, _ := b.pool.Get().(*[bufferBytes]byte)
	return buffer[:]
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferBytes]byte)(buffer)) }
