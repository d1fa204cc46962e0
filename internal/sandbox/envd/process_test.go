package envd_test

import (
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

// Frames are spelled out from the protocol's field numbers, so that they also check the .proto file.
func frame(flag byte, payload string) string {
	return string(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(payload)))) + payload
}

func field(number byte, content string) string {
	return string([]byte{number<<3 | 2, byte(len(content))}) + content
}

func event(number byte, content string) string { return frame(0, field(1, field(number, content))) }

var (
	started   = event(1, "\x08\x07")
	output    = event(2, field(1, "out")) + event(4, "") + event(2, field(2, "err"))
	exited0   = event(3, "\x10\x01")
	exited3   = event(3, "\x08\x06\x10\x01")
	signalled = event(3, "\x08\x01")
	closing   = frame(2, "{}")
)

func streaming(frames string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/connect+proto")
		_, _ = io.WriteString(w, frames)
	}
}

var _ = Describe("A command", func() {
	DescribeTable("has the exit code of its end event",
		func(ctx SpecContext, frames string, code int) {
			Expect(clientOf(streaming(started+output+frames)).Run(ctx, envd.Script("x"))).
				To(Equal(envd.Result{ExitCode: code, Stdout: []byte("out"), Stderr: []byte("err")}))
		},
		Entry("success", exited0+closing, 0),
		Entry("failure", exited3+closing, 3),
		Entry("a signal", signalled+closing, -1),
		Entry("an end that says nothing", event(3, "")+closing, -1),
		Entry("an end whose closing frame is lost", exited3, 3),
	)

	DescribeTable("never succeeds without an end event",
		func(ctx SpecContext, handler http.HandlerFunc) {
			result, err := clientOf(handler, impatient).Run(ctx, envd.Script("x"))
			Expect(err).To(MatchError(envd.ErrUnavailable))
			Expect(result.ExitCode).To(Equal(-1))
		},
		Entry("a clean close", streaming(started+output+closing)),
		Entry("a cut between frames", streaming(started+output)),
		Entry("a cut inside a frame", streaming(started+exited0[:7])),
		Entry("a deadline", streaming(started+frame(2, `{"error":{"code":"deadline_exceeded"}}`))),
		Entry("an empty answer", streaming("")),
		Entry("silence", thenSilence(streaming(started))),
	)

	It("is not given the context's deadline, at which envd would kill it", func(ctx SpecContext) {
		handler, requests := recording(streaming(started + exited0 + closing))
		bounded, cancel := context.WithTimeout(ctx, time.Hour)
		defer cancel()
		cmd := envd.Script("x")
		cmd.User = "root"
		Expect(clientOf(handler).Run(bounded, cmd)).To(HaveField("ExitCode", 0))

		header := (<-requests).Header
		Expect(header).NotTo(HaveKey("Connect-Timeout-Ms"))
		Expect(header.Get("Keepalive-Ping-Interval")).To(Equal("15"))
		Expect(header.Get("Authorization")).To(Equal("Basic cm9vdDo="))
	})

	It("never asks for a keepalive interval of 0, which crashes envd", func(ctx SpecContext) {
		handler, requests := recording(streaming(started + exited0 + closing))
		Expect(clientOf(handler, envd.WithStallTimeout(3*time.Second)).Run(ctx, envd.Script("x"))).To(HaveField("ExitCode", 0))
		Expect((<-requests).Header.Get("Keepalive-Ping-Interval")).To(Equal("1"))
	})

	It("is cut off at its output limit", func(ctx SpecContext) {
		result, err := clientOf(streaming(started+output+exited0+closing)).Run(ctx, envd.Command{Args: []string{"x"}, MaxOutput: 2})
		Expect(err).To(MatchError(envd.ErrTooLarge))
		Expect(result).To(Equal(envd.Result{ExitCode: -1, Stdout: []byte("ou")}))
	})

	It("refuses a message above the limit", func(ctx SpecContext) {
		_, err := clientOf(streaming(started+frame(0, string(make([]byte, 33<<20))))).Run(ctx, envd.Script("x"))
		Expect(err).To(MatchError(envd.ErrTooLarge))
	})

	It("needs a program", func(ctx SpecContext) {
		Expect(clientOf(streaming("")).Start(ctx, envd.Command{})).Error().To(MatchError(ContainSubstring("no program")))
	})
})
