package guard

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

const (
	dialTimeout  = 15 * time.Second
	stallTimeout = time.Minute
	maxRedirects = 10
)

// clients holds one client for each policy: a pooled connection was checked only against the policy that dialled it.
var clients sync.Map

// harmlessHeaders may follow a redirect to another host.
var harmlessHeaders = []string{"Accept", "Accept-Encoding", "Content-Type", "If-Range", "Range", "User-Agent"}

// Client returns a client that checks each request's host, and each address as it is dialled. A refusal
// is the problem SourceNotAllowed. It uses no proxy, decodes nothing, and has no overall timeout: a
// connection fails after a minute without progress.
func Client(sources v1alpha1.Sources) *http.Client {
	key := Key(sources)
	client, ok := clients.Load(key)
	if !ok {
		client, _ = clients.LoadOrStore(key, newClient(*sources.DeepCopy(), stallTimeout))
	}
	return client.(*http.Client)
}

// WithoutURL strips what net/http adds to an error, since a URL may be signed.
func WithoutURL(err error) error {
	for {
		failed, ok := errors.AsType[*url.Error](err)
		if !ok {
			return err
		}
		err = failed.Err
	}
}

func newClient(sources v1alpha1.Sources, stall time.Duration) *http.Client {
	dialer := &net.Dialer{
		Timeout: dialTimeout,
		// This sees the address that is really used, so a name cannot resolve one way for the check and another for the dial.
		Control: func(_, address string, _ syscall.RawConn) error {
			target, err := netip.ParseAddrPort(address)
			if err != nil {
				return err
			}
			return CheckAddress(sources, target.Addr())
		},
	}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return &watchedConn{Conn: conn, stall: stall}, nil
		},
		DisableCompression:     true,
		MaxIdleConns:           256,
		MaxIdleConnsPerHost:    32,
		IdleConnTimeout:        stall / 2,
		MaxResponseHeaderBytes: 256 << 10,
	}
	return &http.Client{Transport: hostCheck{sources, transport}, CheckRedirect: redirect}
}

type hostCheck struct {
	sources v1alpha1.Sources
	next    http.RoundTripper
}

func (h hostCheck) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := CheckHost(h.sources, req.URL.Hostname()); err != nil {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, err
	}
	resp, err := h.next.RoundTrip(req)
	if err == nil {
		// net/http would quote a Location that it cannot parse, query and all.
		if _, err := url.Parse(resp.Header.Get("Location")); err != nil {
			resp.Header.Del("Location")
		}
	}
	return resp, err
}

func redirect(req *http.Request, via []*http.Request) error {
	if len(via) >= maxRedirects {
		return errors.New("too many redirects")
	}
	req.Header.Del("Referer") // It would carry the query of a signed URL.
	first := via[0].URL
	elsewhere := func(hop *http.Request) bool {
		return !strings.EqualFold(hop.URL.Host, first.Host) || first.Scheme == "https" && hop.URL.Scheme != "https"
	}
	if elsewhere(req) || slices.ContainsFunc(via, elsewhere) {
		for name := range req.Header {
			if !slices.Contains(harmlessHeaders, name) {
				delete(req.Header, name)
			}
		}
	}
	return nil
}

// watchedConn fails when neither direction has moved for a while.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
