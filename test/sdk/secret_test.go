package sdk_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/pkg/client"
	"github.com/sessionsandbox/sessionsandbox/pkg/sandboxtest"
)

// mountConnection makes a session, and lays out its connection Secret as a volume would.
func mountConnection(t *testing.T) string {
	g, env, dir := NewWithT(t), sandboxtest.Start(t, sandboxtest.Options{}), t.TempDir()
	c, err := client.New(env.Config, client.Options{WaitLimit: time.Minute})
	g.Expect(err).NotTo(HaveOccurred())
	session, err := c.Ensure(t.Context(), "default", "chat", v1alpha1.SessionSandboxSpec{
		Inputs: []v1alpha1.Entry{{Name: "notes.md", Source: v1alpha1.Source{Text: new("Ship on Friday.")}}},
	})
	g.Expect(err).NotTo(HaveOccurred())
	ready, err := session.Wait(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	var secret corev1.Secret
	g.Expect(env.Client.Get(t.Context(), types.NamespacedName{Namespace: "default", Name: ready.Status.ConnectionSecret}, &secret)).To(Succeed())
	for key, value := range secret.Data {
		g.Expect(os.WriteFile(filepath.Join(dir, key), value, 0o600)).To(Succeed())
	}
	return dir
}

func TestConnectionSecretWorksAsTheDocsShow(t *testing.T) {
	page, err := os.ReadFile("../../docs/client.md")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	connection := mountConnection(t)

	for _, example := range []struct{ language, interpreter, want string }{
		{"sh", "sh", "Ship on Friday."},
		{"js", "node --input-type=module", "Ship on Friday.\n15 input/notes.md\n\n"},
	} {
		t.Run(example.language, func(t *testing.T) {
			g, args := NewWithT(t), strings.Fields(example.interpreter)
			blocks := regexp.MustCompile("(?s)```"+example.language+"\n(.*?)```").FindAllStringSubmatch(string(page), -1)
			g.Expect(blocks).To(HaveLen(1))
			command := exec.CommandContext(t.Context(), args[0], args[1:]...)
			command.Stdin = strings.NewReader(blocks[0][1])
			command.Env = []string{"PATH=" + os.Getenv("PATH"), "CONNECTION=" + connection, "E2B_DOMAIN=localhost"}
			output, err := command.CombinedOutput()
			g.Expect(err).NotTo(HaveOccurred(), "%s", output)
			g.Expect(string(output)).To(Equal(example.want))
		})
	}
}
