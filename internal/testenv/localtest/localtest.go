// Package localtest gives a test real sandboxes: a local.Server on loopback that ends with the test.
package localtest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"

	"github.com/sessionsandbox/sessionsandbox/internal/local"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// T is the part of testing.TB and of GinkgoTB() that is used here.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Server is a running local.Server.
type Server struct {
	*local.Server
	// URL serves both planes.
	URL    string
	APIKey string

	t T
}

// Start starts a server, with options changed by each of adjust. bwrap must be on PATH.
func Start(t T, adjust ...func(*local.Options)) *Server {
	t.Helper()
	options := local.Options{APIKey: "local-test-key"}
	for _, change := range adjust {
		change(&options)
	}
	server, err := local.New(options)
	if err != nil {
		t.Fatalf("start sandbox-local: %v", err)
	}
	front := httptest.NewServer(server)
	t.Cleanup(func() {
		err := server.Close()
		front.CloseClientConnections()
		front.Close()
		if err != nil {
			t.Fatalf("stop sandbox-local: %v", err)
		}
	})
	return &Server{Server: server, URL: front.URL, APIKey: options.APIKey, t: t}
}

// NewSandbox returns a client for a new sandbox that demands both tokens and lives for an hour.
func (s *Server) NewSandbox() *envd.Client {
	s.t.Helper()
	return envd.New(s.Create(map[string]any{"network": map[string]any{"allowPublicTraffic": false}}))
}

// Create makes a secure sandbox for an hour, with fields added to or replacing those of the request.
func (s *Server) Create(fields map[string]any) envd.Endpoint {
	s.t.Helper()
	request := map[string]any{"templateID": local.Template, "timeout": 3600, "secure": true}
	maps.Copy(request, fields)
	return s.endpoint("/sandboxes", request)
}

// Client connects to a sandbox that exists. It resumes a paused one, for five minutes, and leaves the
// deadline of a running one as it is.
func (s *Server) Client(id string) *envd.Client {
	s.t.Helper()
	var detail struct{ State string }
	_, body := s.Call(http.MethodGet, "/sandboxes/"+id, nil)
	timeout := 1
	if json.Unmarshal(body, &detail) == nil && detail.State == "paused" {
		timeout = 300
	}
	return envd.New(s.endpoint("/sandboxes/"+id+"/connect", map[string]any{"timeout": timeout}))
}

func (s *Server) endpoint(path string, request any) envd.Endpoint {
	s.t.Helper()
	var sandbox struct{ SandboxID, EnvdAccessToken, TrafficAccessToken string }
	status, body := s.Call(http.MethodPost, path, request)
	if status >= http.StatusMultipleChoices || json.Unmarshal(body, &sandbox) != nil {
		s.t.Fatalf("POST %s gave %d: %s", path, status, body)
	}
	return envd.Endpoint{
		SandboxID:          sandbox.SandboxID,
		URL:                s.URL,
		Host:               fmt.Sprintf("%d-%s.localhost", envd.Port, sandbox.SandboxID),
		AccessToken:        sandbox.EnvdAccessToken,
		TrafficAccessToken: sandbox.TrafficAccessToken,
		User:               "user",
	}
}

// Call sends request, as JSON, to the control plane.
func (s *Server) Call(method, path string, request any) (status int, body []byte) {
	s.t.Helper()
	encoded, err := json.Marshal(request)
	if err != nil {
		s.t.Fatalf("encode the request for %s: %v", path, err)
	}
	req := httptest.NewRequestWithContext(context.Background(), method, path, bytes.NewReader(encoded))
	req.Header.Set("X-API-Key", s.APIKey)
	answer := httptest.NewRecorder()
	s.ServeHTTP(answer, req)
	return answer.Code, answer.Body.Bytes()
}
