package agent_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

func framed(messages ...string) string {
	var stream []byte
	for _, message := range messages {
		stream = append(binary.BigEndian.AppendUint32(append(stream, 0), uint32(len(message))), message...)
	}
	return string(stream)
}

const streamType = "application/connect+json"

var _ = Describe("A command", func() {
	var f fixture
	BeforeEach(func() { f = start() })

	launch := func(ctx context.Context, cmd envd.Command) *envd.Process {
		GinkgoHelper()
		p, err := f.Start(ctx, cmd)
		Expect(err).NotTo(HaveOccurred())
		return p
	}

	It("gives its streams and exit code, and takes its arguments as text", func(ctx SpecContext) {
		Expect(f.Run(ctx, envd.Script(`printf %s "$1"; printf '\377' >&2; exit 3`, "$(id) *"))).
			To(Equal(envd.Result{ExitCode: 3, Stdout: []byte("$(id) *"), Stderr: []byte{0xff}}))
	})

	It("loses none of a long output", func(ctx SpecContext) {
		Expect(f.sh(ctx, `head -c 5000000 /dev/zero`)).To(HaveLen(5_000_000))
	})

	It("exits with 127 if the program is missing, and does not start in a missing directory", func(ctx SpecContext) {
		Expect(f.Run(ctx, envd.Command{Args: []string{"no-such-program"}})).To(HaveField("ExitCode", 127))
		Expect(f.Start(ctx, envd.Command{Args: []string{"pwd"}, Dir: "missing"})).Error().To(MatchError(ContainSubstring("/missing")))
	})

	It("has the image's environment, then the session's, then its own, under any user name", func(ctx SpecContext) {
		Expect(f.Init(ctx, envd.Settings{Env: map[string]string{"A": "session", "B": "session"}})).To(Succeed())
		cmd := envd.Script(`echo $FROM_IMAGE $A $B $USER $HOME $PWD`)
		cmd.Env, cmd.User = map[string]string{"B": "own"}, "anyone"
		Expect(f.Run(ctx, cmd)).To(HaveField("Stdout", BeEquivalentTo("image session own anyone "+f.home+" "+f.home+"\n")))
	})

	It("reads end of file unless it asks for input", func(ctx SpecContext) {
		Expect(f.sh(ctx, `cat`)).To(BeEmpty())

		p := launch(ctx, envd.Command{Args: []string{"wc", "-c"}, Stdin: true})
		Expect(p.Write(make([]byte, 2_500_000))).To(Equal(2_500_000))
		Expect(p.CloseStdin(ctx)).To(Succeed())
		var out bytes.Buffer
		Expect(p.Wait(&out, nil)).To(BeZero())
		Expect(strings.TrimSpace(out.String())).To(Equal("2500000"))
	})

	It("takes input as a stream, and is found by its tag", func(ctx SpecContext) {
		p := launch(ctx, envd.Command{Args: []string{"head", "-n1"}, Stdin: true, Tag: "t"})
		input := framed(`{"start":{"process":{"tag":"t"}}}`, `{"keepalive":{}}`, `{"data":{"input":{"stdin":"aGkK"}}}`)
		Expect(f.raw("POST", "/process.Process/StreamInput", input, "Content-Type", streamType)).
			To(HaveHTTPBody(Not(ContainSubstring("error"))))
		var out bytes.Buffer
		Expect(p.Wait(&out, nil)).To(BeZero())
		Expect(out.String()).To(Equal("hi\n"))
	})

	It("runs on a terminal that can be resized", func(ctx SpecContext) {
		cmd := envd.Script(`stty size; read x; stty size; exec cat`)
		cmd.PTY = &envd.Size{Cols: 80, Rows: 24}
		p, screen, exit := launch(ctx, cmd), gbytes.NewBuffer(), make(chan int, 1)
		go func() {
			code, _ := p.Wait(screen, nil)
			exit <- code
		}()
		Eventually(screen).Should(gbytes.Say("24 80"))
		Expect(p.Resize(ctx, envd.Size{Cols: 100, Rows: 30})).To(Succeed())
		Expect(p.SendInput(ctx, []byte("\n"))).To(Succeed())
		Eventually(screen).Should(gbytes.Say("30 100"))
		Expect(p.CloseStdin(ctx)).To(Succeed())
		Eventually(exit).Should(Receive(BeZero()))
	})

	It("outlives its connection, and tells a later one how it ended", func(ctx SpecContext) {
		p := launch(ctx, envd.Command{Args: []string{"sleep", "600"}, Tag: "long"})
		Expect(p.Close()).To(Succeed())
		Consistently(f.Processes).WithArguments(ctx).Should(Equal([]envd.ProcessInfo{{PID: p.PID(), Tag: "long", Args: []string{"sleep", "600"}}}))

		Expect(p.Signal(ctx, envd.SIGTERM)).To(Succeed())
		Eventually(f.Processes).WithArguments(ctx).Should(BeEmpty())
		later, err := f.Attach(ctx, p.PID())
		Expect(err).NotTo(HaveOccurred())
		Expect(later.Wait(nil, nil)).To(Equal(-1))
		Expect(p.Signal(ctx, envd.SIGKILL)).To(MatchError(envd.ErrNotFound))
		Expect(f.Attach(ctx, 1)).Error().To(MatchError(envd.ErrNotFound))
	})

	It("does not block on its output once nobody listens", func(ctx SpecContext) {
		Expect(launch(ctx, envd.Script(`head -c 50000000 /dev/zero && : >done`)).Close()).To(Succeed())
		Eventually(f.home + "/done").Should(BeAnExistingFile())
	})

	It("may stay quiet for longer than the client's stall timeout", func(ctx SpecContext) {
		Expect(start(envd.WithStallTimeout(4*time.Second)).sh(ctx, `sleep 4.5; echo done`)).To(Equal("done\n"))
	})

	It("is killed at the deadline of its call, with no end event", func(ctx SpecContext) {
		resp := f.raw("POST", "/process.Process/Start", framed(`{"process":{"cmd":"sleep","args":["600"]}}`),
			"Content-Type", streamType, "Connect-Timeout-Ms", "200", "Keepalive-Ping-Interval", "0")
		Expect(io.ReadAll(resp.Body)).To(And(ContainSubstring("deadline_exceeded"), Not(ContainSubstring(`"end"`))))
		Eventually(f.Processes).WithArguments(ctx).Should(BeEmpty())
	})
})
