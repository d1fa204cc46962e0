package controllers_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("a binding that names a duplicate", func() {
	It("gives way to status if the operator wrote it for a spent epoch, and wins if another writer swapped the sandbox", func() {
		start()
		session := awaitReady(newSession("chat", notes))
		inUse, key := session.Status.Sandbox.ID, session.Status.BindingKey
		value := env.Redis.Get(ctx, key).Val()
		duplicate := func() string {
			return foreignSandbox(map[string]string{
				"weknora_tenant_id": "1", "weknora_session_id": session.Namespace + ".chat",
				"sessionsandbox_installation": "sandboxtest", "sessionsandbox_uid": string(session.UID),
			})
		}

		setKey(key, strings.ReplaceAll(value, inUse, duplicate())) // as an old snapshot would have it
		Eventually(bindingOf).WithArguments(session).Should(HaveKeyWithValue("sandbox_id", inUse))
		Expect(fresh(session).Status.Epoch).To(BeEquivalentTo(1))

		swapped := duplicate()
		setKey(key, strings.Replace(value, `"sandbox_id":"`+inUse, `"sandbox_id":"`+swapped, 1))
		awaitEpoch(session, 2)
		Expect(fresh(session).Status.Sandbox.ID).To(Equal(swapped))
	})
})
