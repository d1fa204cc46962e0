package agent

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/sessionsandbox/sessionsandbox/internal/agent/rest"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// The ID must hold a letter, or a Pod's DNS name, 10-0-0-1.<namespace>.pod, would read as port 10.
var hostForm = regexp.MustCompile(`^([0-9]+)-([^.]*[a-zA-Z][^.]*)\.`)

const viaAgent = "1.1 sandbox-agent"

// SplitHost takes a host of the form <port>-<id>.<domain> apart. Any other gives empty strings.
func SplitHost(host string) (port, id string) {
	if match := hostForm.FindStringSubmatch(host); match != nil {
		return match[1], match[2]
	}
	return "", ""
}

// ParsePort reads a TCP port.
func ParsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port between 1 and 65535", text)
	}
	return int(port), nil
}

// portOf returns the port that r is meant for; envd's own unless it names another.
func portOf(r *http.Request) (int, error) {
	inHost, _ := SplitHost(r.Host)
	return ParsePort(cmp.Or(r.Header.Get(envd.HeaderSandboxPort), inHost, strconv.Itoa(envd.Port)))
}

func (a *Agent) servePort(w http.ResponseWriter, r *http.Request, port int) {
	_, idInHost := SplitHost(r.Host)
	refuse := func(status int, message string) error {
		id := cmp.Or(r.Header.Get(envd.HeaderSandboxID), idInHost)
		return &rest.Error{Code: status, Message: message, SandboxID: id, Port: port}
	}
	now := a.current()
	if !a.options.PublicPorts && !SameToken(r.Header.Get(envd.HeaderTrafficToken), now.trafficToken) {
		rest.WriteError(w, refuse(http.StatusForbidden, "The header e2b-traffic-access-token is missing or wrong"))
		return
	}
	if slices.Contains(r.Header.Values("Via"), viaAgent) {
		rest.WriteError(w, refuse(http.StatusLoopDetected, "That port is the proxy's own"))
		return
	}

	// What listens there is the sandbox's code, which must not learn the tokens.
	out := r.Clone(r.Context())
	out.Header.Add("Via", viaAgent)
	out.Header.Del(envd.HeaderTrafficToken)
	if SameToken(r.Header.Get(envd.HeaderAccessToken), now.accessToken) {
		out.Header.Del(envd.HeaderAccessToken)
	}
	rest.Forward(w, out, a.ports, "127.0.0.1:"+strconv.Itoa(port), func(error) error {
		return refuse(http.StatusBadGateway, "The sandbox is running but port is not open")
	})
}
