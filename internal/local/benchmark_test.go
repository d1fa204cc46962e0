package local_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/localtest"
)

func BenchmarkCreateAndKill(b *testing.B) {
	server := localtest.Start(b)
	for b.Loop() {
		server.Kill(server.Create(nil).SandboxID)
	}
}

func BenchmarkRun(b *testing.B) {
	sandbox := localtest.Start(b).NewSandbox()
	for b.Loop() {
		if _, err := sandbox.Run(b.Context(), envd.Script("true")); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkUpload(b *testing.B) {
	for _, size := range []int{4 << 10, 256 << 20} {
		b.Run(fmt.Sprint(size, " bytes"), func(b *testing.B) {
			sandbox, content := localtest.Start(b).NewSandbox(), make([]byte, size)
			b.SetBytes(int64(size))
			for i := 0; b.Loop(); i++ {
				if err := sandbox.Upload(b.Context(), fmt.Sprint("/workspace/", i), bytes.NewReader(content)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
