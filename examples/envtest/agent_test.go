// Package agent_test shows another module's test on the real operator. See docs/testing.md for how to run it.
package agent_test

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/pkg/client"
	"github.com/sessionsandbox/sessionsandbox/pkg/sandboxtest"
)

func TestInputsOutliveTheSandbox(t *testing.T) {
	g, ctx := NewWithT(t), t.Context()
	env := sandboxtest.Start(t, sandboxtest.Options{})
	c, err := client.New(env.Config, client.Options{})
	g.Expect(err).NotTo(HaveOccurred())

	session, err := c.Ensure(ctx, "default", "chat", v1alpha1.SessionSandboxSpec{
		Inputs: []v1alpha1.Entry{{Name: "notes.md", Source: v1alpha1.Source{Text: new("Ship on Friday.")}}},
	})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(session.Output(ctx, "cat", "input/notes.md")).To(BeEquivalentTo("Ship on Friday."))

	env.Expire("default", "chat")
	g.Expect(session.Output(ctx, "cat", "input/notes.md")).To(BeEquivalentTo("Ship on Friday."))
	g.Expect(session.Get(ctx)).To(HaveField("Status.Epoch", int64(2)))
}
