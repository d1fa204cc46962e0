package install_test

import (
	"encoding/json"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
)

const argoExample = "../../examples/gitops/argocd"

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case float64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case map[string]any:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	}
	return table
}

// health runs the check as Argo CD does: on the global obj, without Lua's string library.
func health(object string) (status, message string) {
	GinkgoHelper()
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	lua.OpenBase(state)
	var value any
	Expect(json.Unmarshal([]byte(object), &value)).To(Succeed())
	state.SetGlobal("obj", toLua(state, value))
	Expect(state.DoFile(argoExample + "/health.lua")).To(Succeed())
	return state.GetField(state.Get(-1), "status").String(), state.GetField(state.Get(-1), "message").String()
}

var _ = Describe("The Argo CD health check", func() {
	const ready = `{"type": "Ready", "status": "True", "reason": "Ready"}`
	current := func(conditions string) string {
		return `{"metadata": {"generation": 2}, "status": {"observedGeneration": 2, "conditions": [` + conditions + `]}}`
	}

	DescribeTable("judges", func(object, want, because string) {
		status, message := health(object)
		Expect(status).To(Equal(want))
		Expect(message).To(ContainSubstring(because))
	},
		Entry("an object with no status", `{"metadata": {"generation": 1}}`, "Progressing", "operator"),
		Entry("a new object", `{"metadata": {"generation": 1}, "status": {"observedGeneration": -1}}`, "Progressing", "operator"),
		Entry("an object that was Ready before its last change",
			`{"metadata": {"generation": 3}, "status": {"observedGeneration": 2, "conditions": [`+ready+`]}}`, "Progressing", "operator"),
		Entry("an object that is being deleted",
			`{"metadata": {"generation": 2, "deletionTimestamp": "x"}, "status": {"observedGeneration": 2, "conditions": [`+ready+`]}}`, "Progressing", "deleted"),
		Entry("a Ready object", current(ready), "Healthy", "Ready"),
		Entry("a paused session",
			current(`{"type": "Ready", "status": "True", "reason": "Paused"}, {"type": "Available", "status": "False"}`), "Healthy", "Paused"),
		Entry("a waiting object",
			current(`{"type": "Ready", "status": "False", "reason": "ClassNotFound"}, {"type": "Reconciling", "status": "True"}`), "Progressing", "ClassNotFound"),
		Entry("a stalled object",
			current(`{"type": "Ready", "status": "False"}, {"type": "Stalled", "status": "True", "reason": "SetupFailed", "message": "exit 1"}`),
			"Degraded", "SetupFailed: exit 1"),
	)

	It("is registered for every kind, beside Argo CD's own settings", func() {
		argo := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(argo, "kustomization.yaml"), []byte("resources: [cm.yaml]"), 0o600)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(argo, "cm.yaml"),
			[]byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}"), 0o600)).To(Succeed())
		dir := overlay(argo, "components: [health]")
		Expect(os.CopyFS(filepath.Join(dir, "health"), os.DirFS(argoExample))).To(Succeed())
		settings := as[corev1.ConfigMap](kustomize(dir)["ConfigMap/argocd-cm"]).Data

		Expect(settings).To(HaveKeyWithValue("url", "kept"))
		for _, crd := range kustomize("../../config/crd") {
			kind := crd.Object["spec"].(map[string]any)["names"].(map[string]any)["kind"].(string)
			Expect(settings).To(HaveKeyWithValue("resource.customizations.health.sessionsandbox.dev_"+kind, ContainSubstring("Degraded")))
		}
	})
})
