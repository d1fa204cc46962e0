package localtest

import (
	"bytes"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// Linger leaves a detached process in a sandbox. The function it returns looks for that process from
// the host, so it also works once the sandbox or its server is gone.
func Linger(t T, sandbox *envd.Client) (alive func() bool) {
	t.Helper()
	mark := rand.Text()
	script := `trap '' HUP TERM; (while :; do sleep 1000; done) >/dev/null 2>&1 &`
	if result, err := sandbox.Run(context.Background(), envd.Script(script, mark)); err != nil || result.ExitCode != 0 {
		t.Fatalf("start a background process: %v %s", err, result.Stderr)
	}
	return func() bool {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		return slices.ContainsFunc(commands, func(path string) bool {
			command, _ := os.ReadFile(path)
			return bytes.Contains(command, []byte(mark))
		})
	}
}
