package plugin

import (
	"io"
	"strings"
	"syscall"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	"golang.org/x/sys/unix"

	"github.com/sessionsandbox/sessionsandbox/pkg/client"
)

func processesOf(session *client.Session) func() string {
	return func() string { return string(must(session.Output(ctx, "sh", "-c", "cat /proc/[0-9]*/cmdline; true"))) }
}

var _ = Describe("exec", func() {
	var (
		name    string
		session *client.Session
	)
	BeforeEach(func() { name, session = available() })

	It("passes on input, both outputs and the exit code", func() {
		cmd := command("exec", "-i", "ssb/"+name, "--workdir", "output", "-e", "A=b=c,d", "--", "sh", "-c", `cat; echo " $A $PWD"; echo oops >&2; exit 7`)
		cmd.Stdin = strings.NewReader("in\x00\xff")
		Expect(finish(cmd)).To(Equal(result{7, "in\x00\xff b=c,d /workspace/output\n", "oops\ncommand terminated with exit code 7\n"}))
	})

	DescribeTable("stops the command at a signal", func(signal syscall.Signal) {
		process := start(command("exec", name, "--", "sh", "-c", "sleep 321 & echo up; sleep 321"))
		Eventually(process).Should(gbytes.Say("up"))
		Eventually(process.Signal(signal)).Should(gexec.Exit(128 + int(signal)))
		Eventually(processesOf(session)).ShouldNot(ContainSubstring("321"))
	}, Entry(nil, syscall.SIGINT), Entry(nil, syscall.SIGTERM))

	It("stops the command when nobody reads its output any more", func() {
		cmd := command("exec", name, "--", "yes", "endless")
		output := must(cmd.StdoutPipe())
		Expect(cmd.Start()).To(Succeed())
		must(io.ReadFull(output, make([]byte, 8)))
		Expect(output.Close()).To(Succeed())
		Expect(cmd.Wait()).To(MatchError("exit status 141"))
		Eventually(processesOf(session)).ShouldNot(ContainSubstring("endless"))
	})

	It("gives a terminal that is resized, takes Ctrl-C, and is restored", func() {
		c := onTerminal("exec", "-it", name, "--", "env", "PS1=ready>", "sh")
		Eventually(c.screen).Should(gbytes.Say("ready>"))
		c.press("stty size; echo $TERM\r")
		Eventually(c.screen).Should(gbytes.Say("30 100\r\nxterm-test"))
		Expect(pty.Setsize(c.keyboard, &pty.Winsize{Cols: 120, Rows: 40})).To(Succeed())
		c.press("until [ \"$(stty size)\" = '40 120' ]; do sleep 0.1; done; sh -c 'echo re\"\"sized; exec sleep 322'\r")
		Eventually(c.screen).Should(gbytes.Say("resized"))
		c.press("\x03")
		Eventually(c.screen).Should(gbytes.Say("ready>"))
		c.press("sleep 323 & exit 5\r") // the job keeps the terminal open
		Eventually(c.exit).Should(Receive(Equal(5)))
		Expect(must(unix.IoctlGetTermios(int(c.keyboard.Fd()), unix.TCGETS)).Lflag & unix.ECHO).NotTo(BeZero())
	})

	It("goes without a terminal when its input is none", func() {
		cmd := command("exec", "-it", name, "--", "cat")
		cmd.Stdin = strings.NewReader("piped\n")
		Expect(finish(cmd)).To(Equal(result{0, "piped\n", "Unable to use a TTY - input is not a terminal\n"}))
	})

	It("says what it waits for, and gives way to Ctrl-C meanwhile", func() {
		waiting, _ := ensure("className: nonesuch")
		c := onTerminal("exec", "-it", waiting, "--", "sh")
		Eventually(c.screen).Should(gbytes.Say("Waiting: .*ClassNotFound"))
		c.press("\x03")
		Eventually(c.exit).Should(Receive(Equal(130)))
	})
})

var _ = Describe("run and logs", func() {
	It("follow a command to its exit code, and print its output again later", func() {
		name, _ := available()
		Expect(finish(command("run", name, "--name", name, "-e", "WHO=me", "--", "sh", "-c", "echo $WHO; exit 3"))).To(Equal(result{
			3, "me\n", "sandboxrun.sessionsandbox.dev/" + name + " created\ncommand terminated with exit code 3\n",
		}))
		Expect(succeed("logs", "sandboxrun/"+name)).To(Equal("me\n"))
	})

	It("leave a run going at Ctrl-C, to be followed again", func() {
		name, session := ensure("")
		first := start(command("run", name, "--name", name, "--", "sh", "-c", "echo up; until [ -e go ]; do sleep 0.1; done; echo done"))
		Eventually(first).Should(gbytes.Say("up"))
		Eventually(first.Interrupt()).Should(gexec.Exit(130))
		Expect(first.Err).To(gbytes.Say("kubectl sandbox logs -f -n default " + name))

		second := start(command("logs", "-f", name))
		Eventually(second).Should(gbytes.Say("up"))
		Expect(session.WriteFile(ctx, "go", nil)).To(Succeed())
		Eventually(second).Should(gexec.Exit(0))
		Expect(second).To(gbytes.Say("done"))
	})

	It("exit with 124 at the timeout, and delete the run with --rm", func() {
		name, _ := ensure("")
		r := finish(command("run", name, "--name", name, "--rm", "--timeout", "1s", "-o", "yaml", "--", "sleep", "300"))
		Expect(r.code).To(Equal(124))
		Expect(r.stdout).To(And(ContainSubstring("kind: SandboxRun"), ContainSubstring("result: TimedOut")))
		Eventually(func() error { _, err := cluster.Run("default", name).Get(ctx); return err }).Should(MatchError(ContainSubstring("not found")))
	})
})
