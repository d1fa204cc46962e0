package source

import (
	"io"
	"net/http"
	"net/url"
	"strings"
)

// maxAdvertisement bounds a server's list of refs, which is held in memory.
const maxAdvertisement = 64 << 20

// gitTransport holds go-git to the rules of every other source.
type gitTransport struct {
	next   http.RoundTripper
	origin *url.URL
}

func (t *gitTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	// After a redirect, go-git addresses its later requests to the new host itself.
	if !strings.EqualFold(request.URL.Host, t.origin.Host) || t.origin.Scheme == "https" && request.URL.Scheme != "https" {
		request = request.Clone(request.Context())
		request.Header.Del("Authorization")
	}
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		_ = response.Body.Close()
		return nil, Refused(response.StatusCode)
	}
	if request.Method == http.MethodGet {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.LimitReader(response.Body, maxAdvertisement), response.Body}
	}
	return response, nil
}
