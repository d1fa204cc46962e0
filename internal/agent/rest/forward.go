package rest

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"

	"github.com/sessionsandbox/sessionsandbox/internal/bulk"
)

// Forward streams r, which may be a WebSocket, to address and its answer back. The Host and X-Forwarded headers stay.
// If no answer comes, the client gets what refusal makes of the cause. That may also answer by itself, and return nil.
func Forward(w http.ResponseWriter, r *http.Request, via http.RoundTripper, address string, refusal func(error) error) {
	// Otherwise the answer's first byte closes a request body that the transport is still reading.
	_ = http.NewResponseController(w).EnableFullDuplex()
	body := &countedBody{ReadCloser: r.Body}
	defer func() { _ = body.Close() }()
	// In full duplex the server drops a connection with an unread body unannounced, which would fail
	// the client's next request.
	announceClose := func() {
		if !body.ended.Load() && body.read.Load() != r.ContentLength {
			w.Header().Set("Connection", "close")
		}
	}

	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host = "http", address
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			for _, name := range [...]string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values := p.In.Header[name]; values != nil {
					p.Out.Header[name] = values
				}
			}
			// Some servers match the case of these, which Go has changed.
			for _, name := range [...]string{"Key", "Version", "Protocol", "Extensions"} {
				if values := p.Out.Header["Sec-Websocket-"+name]; values != nil {
					delete(p.Out.Header, "Sec-Websocket-"+name)
					p.Out.Header["Sec-WebSocket-"+name] = values
				}
			}
			if p.Out.Body != nil {
				p.Out.Body = io.NopCloser(body)
			}
		},
		Transport: via,
		ErrorLog:  quiet,
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			announceClose()
			if err = refusal(err); err != nil {
				WriteError(w, err)
			}
		},
	}
	proxy.ModifyResponse = func(response *http.Response) error {
		announceClose()
		if proxy.BufferPool = fileBuffers; response.ContentLength < 0 {
			proxy.BufferPool = streamBuffers
		}
		return nil
	}
	proxy.ServeHTTP(w, r)
}

// countedBody shows how far the transport has read.
type countedBody struct {
	io.ReadCloser
	read  atomic.Int64
	ended atomic.Bool
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read.Add(int64(n))
	b.ended.Store(err == io.EOF)
	return n, err
}

func (b *countedBody) WriteTo(w io.Writer) (int64, error) { return bulk.Copy(w, b) }

// Streams are cut as a matter of course, and the client is the one to hear of it.
var quiet = log.New(io.Discard, "", 0)

// An answer holds its buffer until it ends. One of unknown length, such as a command's output, may stay open for hours.
var fileBuffers, streamBuffers = &bufferPool{size: 64 << 10}, &bufferPool{size: 8 << 10}

type bufferPool struct {
	size int
	pool sync.Pool
}

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, b.size)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put(&buffer) }
