package agent_test

import (
	"context"
	"crypto/sha256"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/agent"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

const token = "access-secret"

// fixture is an agent in this process, with a temporary home.
type fixture struct {
	*envd.Client
	agent     *agent.Agent
	url, home string
}

func start(opts ...envd.Option) fixture {
	digest := sha256.Sum256([]byte(token))
	home := GinkgoT().TempDir()
	a := agent.New(agent.Options{TokenSHA256: digest[:], Home: home, Environ: []string{"FROM_IMAGE=image", "HOME=/"}})
	server := httptest.NewServer(a)
	DeferCleanup(server.Close)
	DeferCleanup(server.CloseClientConnections)
	return fixture{envd.New(envd.Endpoint{URL: server.URL, AccessToken: token}, opts...), a, server.URL, home}
}

// raw sends a request with the token. Headers come as name and value, and may replace the token.
func (f fixture) raw(method, path, body string, headers ...string) *http.Response {
	GinkgoHelper()
	req, err := http.NewRequest(method, f.url+path, strings.NewReader(body))
	Expect(err).NotTo(HaveOccurred())
	req.Header.Set(envd.HeaderAccessToken, token)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(resp.Body.Close)
	return resp
}

func (f fixture) read(ctx context.Context, path string, offset int64) (string, error) {
	body, err := f.Download(ctx, path, offset)
	if err != nil {
		return "", err
	}
	defer body.Close()
	content, err := io.ReadAll(body)
	return string(content), err
}

// sh returns the output of a script that must succeed.
func (f fixture) sh(ctx context.Context, script string) string {
	GinkgoHelper()
	result, err := f.Run(ctx, envd.Script(script))
	Expect(err).NotTo(HaveOccurred())
	Expect(result.ExitCode).To(BeZero(), string(result.Stderr))
	return string(result.Stdout)
}
