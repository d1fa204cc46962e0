//go:build chaos

package chaos

import (
	"fmt"
	"io"
	"maps"
	"net"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

// bell counts the starts of commands. It lives outside the sandboxes, so the count survives them.
type bell struct {
	address *net.TCPAddr

	mu    sync.Mutex
	rings map[string]int
}

func startBell() *bell {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	b := &bell{address: listener.Addr().(*net.TCPAddr), rings: map[string]int{}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go b.hear(conn)
		}
	}()
	return b
}

func (b *bell) hear(conn net.Conn) {
	defer conn.Close()
	if name, _ := io.ReadAll(conn); len(name) > 0 {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.rings[string(name)]++
	}
}

// command rings under a name, which is a shell word, and then runs a script.
func (b *bell) command(name, script string) v1alpha1.Command {
	return v1alpha1.Command{Command: []string{
		"bash", "-ec", fmt.Sprintf("printf %%s %s > /dev/tcp/%s/%d; %s", name, b.address.IP, b.address.Port, script),
	}}
}

func (b *bell) ring(name string) error {
	conn, err := net.DialTCP("tcp", nil, b.address)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, name)
	return err
}

func (b *bell) counts() map[string]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.rings)
}
