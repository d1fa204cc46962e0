package local_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/localtest"
)

type object = map[string]any

// box is a sandbox, seen through both planes.
type box struct {
	*envd.Client
	envd.Endpoint
	server *localtest.Server
}

func create(server *localtest.Server, fields object) box {
	GinkgoHelper()
	endpoint := server.Create(fields)
	return box{envd.New(endpoint), endpoint, server}
}

// call returns the status of a control-plane call on the sandbox.
func (b box) call(method, suffix string, request object) int {
	status, _ := b.server.Call(method, "/sandboxes/"+b.SandboxID+suffix, request)
	return status
}

type detail struct {
	State            string
	StartedAt, EndAt time.Time
	Network          struct{ AllowOut, DenyOut []string }
}

func (b box) detail() (d detail) {
	GinkgoHelper()
	status, body := b.server.Call("GET", "/sandboxes/"+b.SandboxID, nil)
	Expect(status).To(Equal(200))
	Expect(json.Unmarshal(body, &d)).To(Succeed())
	return d
}

// sh returns the output of a script that must succeed.
func (b box) sh(ctx context.Context, script string, args ...string) string {
	GinkgoHelper()
	result, err := b.Run(ctx, envd.Script(script, args...))
	Expect(err).NotTo(HaveOccurred())
	Expect(result).To(HaveField("ExitCode", 0), string(result.Stderr))
	return string(result.Stdout)
}

// reply is an answer that has been read.
type reply struct {
	Status int
	Header http.Header
	Body   string
}

// get sends a request with the given headers, which may include Host.
func get(url string, headers map[string]string) reply {
	GinkgoHelper()
	req, err := http.NewRequest("GET", url, nil)
	Expect(err).NotTo(HaveOccurred())
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	req.Host = headers["Host"]
	resp, err := http.DefaultClient.Do(req)
	Expect(err).NotTo(HaveOccurred())
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	Expect(err).NotTo(HaveOccurred())
	return reply{resp.StatusCode, resp.Header, string(body)}
}

func withStatus(status int) OmegaMatcher { return HaveField("Status", status) }
