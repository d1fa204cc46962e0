package envd_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing/iotest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// These specs script the answers that a sound server never gives. The agent's suite runs the client
// against a real one.

const (
	accessToken  = "access-secret"
	trafficToken = "traffic-secret"
)

func clientOf(handler http.HandlerFunc, opts ...envd.Option) *envd.Client {
	server := httptest.NewServer(handler)
	DeferCleanup(server.Close)
	DeferCleanup(server.CloseClientConnections)
	return envd.New(envd.Endpoint{
		SandboxID: "iabc", URL: server.URL + "/prefix/", Host: "49983-iabc.example.test",
		AccessToken: accessToken, TrafficAccessToken: trafficToken, User: "ada",
	}, opts...)
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// recording passes each request on, after keeping it.
func recording(next http.HandlerFunc) (http.HandlerFunc, chan *http.Request) {
	requests := make(chan *http.Request, 10)
	return func(w http.ResponseWriter, r *http.Request) {
		requests <- r.Clone(context.Background())
		next(w, r)
	}, requests
}

// thenSilence keeps the connection open after next, without a word.
func thenSilence(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		next(w, r)
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}
}

// slowly yields one byte for each pause.
type slowly struct {
	io.Reader
	pause time.Duration
}

func (s slowly) Read(p []byte) (int, error) {
	<-time.After(s.pause)
	return s.Reader.Read(p[:1])
}

var impatient = envd.WithStallTimeout(200 * time.Millisecond)

var _ = Describe("A request", func() {
	It("carries both addresses, both tokens and the user, and its path encoded once", func(ctx SpecContext) {
		handler, requests := recording(answering(200, `[{}]`))
		Expect(clientOf(handler).Upload(ctx, "/w/报告 a+c#1%.txt", strings.NewReader("x"))).To(Succeed())

		r := <-requests
		Expect(r.Host).To(Equal("49983-iabc.example.test"))
		Expect(r.URL.Path).To(Equal("/prefix/files"))
		Expect(r.URL.Query()).To(BeEquivalentTo(map[string][]string{"path": {"/w/报告 a+c#1%.txt"}, "username": {"ada"}}))
		for name, value := range map[string]string{
			"E2b-Sandbox-Id": "iabc", "E2b-Sandbox-Port": "49983", "X-Access-Token": accessToken,
			"e2b-traffic-access-token": trafficToken, "Authorization": "Basic YWRhOg==",
			"Accept-Encoding": "identity", "Content-Type": "application/octet-stream",
		} {
			Expect(r.Header.Get(name)).To(Equal(value), name)
		}
	})

	It("is not redirected, even by a caller's own HTTP client", func(ctx SpecContext) {
		handler, requests := recording(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		})
		Expect(clientOf(handler, envd.WithHTTPClient(&http.Client{})).Health(ctx)).To(MatchError(ContainSubstring("307")))
		Expect(requests).To(HaveLen(1))
	})

	It("ends with its context's error, which is no verdict on the sandbox", func(ctx SpecContext) {
		short, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		defer cancel()
		_, err := clientOf(thenSilence(answering(200, ""))).Download(short, "/f", 1)
		Expect(err).To(MatchError(context.DeadlineExceeded))
		Expect(err).NotTo(MatchError(envd.ErrUnavailable))
	})

	It("finds a closed port unavailable", func(ctx SpecContext) {
		server := httptest.NewServer(answering(204, ""))
		server.Close()
		Expect(envd.New(envd.Endpoint{URL: server.URL}).Health(ctx)).To(MatchError(envd.ErrUnavailable))
	})

	DescribeTable("has its refusal classified, with the message kept",
		func(ctx SpecContext, status int, body string, kind error) {
			client := clientOf(answering(status, body))
			_, statErr := client.Stat(ctx, "/f")
			_, downloadErr := client.Download(ctx, "/f", 0)
			_, runErr := client.Run(ctx, envd.Script("true"))
			for _, err := range []error{statErr, downloadErr, runErr, client.Upload(ctx, "/f", strings.NewReader("x"))} {
				Expect(err).To(MatchError(kind))
				Expect(err).To(MatchError(ContainSubstring("why")))
			}
		},
		Entry("a missing path", 404, `{"code":404,"message":"why"}`, envd.ErrNotFound),
		Entry("a missing path in an RPC", 404, `{"code":"not_found","message":"why"}`, envd.ErrNotFound),
		Entry("a proxy's 404", 404, `<html>why</html>`, envd.ErrUnavailable),
		Entry("a bad token", 401, `{"code":401,"message":"why"}`, envd.ErrUnauthorized),
		Entry("an unknown user", 401, `{"code":"unauthenticated","message":"why"}`, envd.ErrUnauthorized),
		Entry("a bad traffic token", 403, `{"code":403,"message":"why"}`, envd.ErrUnauthorized),
		Entry("a paused or lost sandbox", 502, `{"code":502,"message":"why","sandboxId":"iabc"}`, envd.ErrUnavailable),
		Entry("a busy gateway", 503, `why`, envd.ErrUnavailable),
		Entry("a full disk", 507, `{"code":507,"message":"why"}`, envd.ErrNoSpace),
		Entry("a full disk in an RPC", 500, `{"code":"internal","message":"why: no space left on device"}`, envd.ErrNoSpace),
	)

	It("gives a short error without tokens, whatever the sandbox says", func(ctx SpecContext) {
		err := clientOf(answering(500, accessToken+"\n\xff"+trafficToken+strings.Repeat("é", 1<<20))).Health(ctx)
		Expect(err).To(HaveOccurred())
		Expect(err.Error()).NotTo(Or(ContainSubstring("secret"), ContainSubstring("\n"), ContainSubstring("\xff")))
		Expect(len(err.Error())).To(BeNumerically("<", 600))
	})
})

var _ = Describe("An upload", func() {
	It("fails when a 200 confirms no file", func(ctx SpecContext) {
		Expect(clientOf(answering(200, `[]`)).Upload(ctx, "/f", strings.NewReader("x"))).To(MatchError(ContainSubstring("did not confirm")))
	})

	DescribeTable("returns its source's error, and leaves the request incomplete",
		func(ctx SpecContext, broken error) {
			received := make(chan error, 1)
			client := clientOf(func(_ http.ResponseWriter, r *http.Request) {
				_, err := io.Copy(io.Discard, r.Body)
				received <- err
			})
			err := client.Upload(ctx, "/f", io.MultiReader(strings.NewReader(strings.Repeat("x", 1<<20)), iotest.ErrReader(broken)))
			Expect(err).To(MatchError(broken))
			Expect(err).NotTo(MatchError(envd.ErrUnavailable))
			Eventually(received).Should(Receive(HaveOccurred()))
		},
		Entry("of its own", errors.New("digest mismatch")),
		Entry("of a stream that ended early", io.ErrUnexpectedEOF),
	)

	It("outlasts the stall timeout when the source is slow", func(ctx SpecContext) {
		client := clientOf(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			answering(200, `[{}]`)(w, r)
		}, envd.WithStallTimeout(time.Second))
		Expect(client.Upload(ctx, "/f", slowly{strings.NewReader("x"), 1200 * time.Millisecond})).To(Succeed())
	})

	It("gives up on a sandbox that stops reading", func(ctx SpecContext) {
		release := make(chan struct{})
		defer close(release)
		client := clientOf(func(http.ResponseWriter, *http.Request) { <-release }, impatient)
		err := client.Upload(ctx, "/f", strings.NewReader(strings.Repeat("x", 32<<20)))
		Expect(err).To(MatchError(envd.ErrUnavailable))
		Expect(err).To(MatchError(ContainSubstring("no progress")))
	})
})

var _ = Describe("A download", func() {
	read := func(ctx context.Context, client *envd.Client, offset int64) (string, error) {
		body, err := client.Download(ctx, "/f", offset)
		if err != nil {
			return "", err
		}
		defer body.Close()
		content, err := io.ReadAll(body)
		return string(content), err
	}

	It("fails when it is shorter than announced", func(ctx SpecContext) {
		_, err := read(ctx, clientOf(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			answering(200, "half")(w, r)
		}), 0)
		Expect(err).To(MatchError(envd.ErrUnavailable))
	})

	It("gives up on a sandbox that falls silent", func(ctx SpecContext) {
		_, err := read(ctx, clientOf(thenSilence(answering(200, "half")), impatient), 0)
		Expect(err).To(MatchError(ContainSubstring("no progress")))
	})

	It("skips to the offset itself when the range is ignored", func(ctx SpecContext) {
		Expect(read(ctx, clientOf(answering(200, "abcdef")), 4)).To(Equal("ef"))
	})
})
