//go:build chaos

package chaos

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
)

// The checker's counts.
const (
	leaked          = "leaked"
	doublyBound     = "doubly bound"
	healthyReplaced = "healthy sandboxes replaced"
	wrongFiles      = "wrong files"
	runTwice        = "commands run twice"
	stuck           = "stuck"
)

const (
	ownerTag   = "sessionsandbox_uid"
	sessionTag = "weknora_session_id"
)

// findings has, for each count that is not zero, what was counted.
type findings map[string][]string

func (f findings) add(count, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(f[count], text) {
		f[count] = append(f[count], text)
	}
}

func (f findings) String() string {
	var text strings.Builder
	for _, count := range []string{leaked, doublyBound, healthyReplaced, wrongFiles, runTwice, stuck} {
		fmt.Fprintf(&text, "%6d  %s\n", len(f[count]), count)
		for _, each := range f[count][:min(len(f[count]), 10)] {
			fmt.Fprintf(&text, "          %s\n", each)
		}
	}
	return text.String()
}

// settle gives the operator time to put right what can be, and returns all that is or ever was wrong.
func (c *checker) settle() findings {
	present := c.present()
	for limit := time.Now().Add(settleLimit); len(present) > 0 && time.Now().Before(limit); present = c.present() {
		time.Sleep(time.Second)
	}
	return c.withPast(present)
}

func (c *checker) audit() findings { return c.withPast(c.present()) }

// withPast adds what no repair can undo.
func (c *checker) withPast(f findings) findings {
	for name, rings := range c.bell.counts() {
		if rings > 1 {
			f.add(runTwice, "%s started %d times", name, rings)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for count, texts := range c.witnessed {
		for _, text := range texts {
			f.add(count, "%s", text)
		}
	}
	fates := map[string]string{}
	for _, call := range c.proxy.Calls(faultproxy.Delete) {
		holder, bound := c.holders[call.SandboxID]
		deletedAt, deleted := c.deleted[holder.UID]
		if bound && call.Status == http.StatusNoContent && !c.killed[call.SandboxID] && (!deleted || call.At.Before(deletedAt)) {
			fates[call.SandboxID] = "was deleted at " + call.At.Format(time.TimeOnly)
		}
	}
	maps.Copy(fates, c.displaced)
	for id, fate := range fates {
		f.add(healthyReplaced, "%s of %s %s", id, c.holders[id].Name, fate)
	}
	return f
}

// present compares the API server, the provider, Redis and the disks as they are now.
func (c *checker) present() findings {
	f := findings{}
	sessions, machines, bindings := c.sessions(), c.sandboxes(), c.bindings()
	var secrets corev1.SecretList
	Expect(c.kube.List(ctx, &secrets, client.InNamespace(namespace))).To(Succeed())
	connections := map[string]string{}
	for _, secret := range secrets.Items {
		connections[secret.Name] = string(secret.Data["sandboxID"])
	}

	names := map[string]bool{}
	for _, session := range sessions {
		id, key := sandboxOf(&session), bindingKey(session.Name)
		m, bound, connected := machines[id], bindings[key], connections[session.Status.ConnectionSecret]
		delete(machines, id)
		delete(bindings, key)
		names[session.Name] = true
		if !available(&session) || m.State != "running" || bound == "" {
			f.add(stuck, "%s: sandbox %q is %q, binding names %q, %+v", session.Name, id, m.State, bound,
				meta.FindStatusCondition(session.Status.Conditions, "Ready"))
			continue
		}
		if bound != id || connected != id || m.Metadata[ownerTag] != string(session.UID) {
			f.add(doublyBound, "%s: status names %s, made for %s; its binding %s; its Secret %s", session.Name, id, m.Metadata[ownerTag], bound, connected)
		}
		for _, flaw := range c.compareFiles(&session, true) {
			f.add(wrongFiles, "%s in %s: %s", session.Name, id, flaw)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(machines)) {
		f.add(leaked, "sandbox %s of %s", id, machines[id].Metadata[sessionTag])
	}
	for key := range bindings {
		f.add(leaked, "binding %s", key)
	}
	c.checkRuns(f, names)
	return f
}

func available(session *v1alpha1.SessionSandbox) bool {
	condition := meta.FindStatusCondition(session.Status.Conditions, "Available")
	return session.DeletionTimestamp == nil && condition != nil && condition.Status == "True" &&
		condition.ObservedGeneration == session.Generation
}

// bindings returns the sandbox that each key names, or "" if it cannot be read.
func (c *checker) bindings() map[string]string {
	keys, err := c.redis.Client.Keys(ctx, "*}:binding").Result()
	Expect(err).NotTo(HaveOccurred())
	named := map[string]string{}
	for _, key := range keys {
		var value struct {
			SandboxID string `json:"sandbox_id"`
		}
		_ = json.Unmarshal([]byte(c.redis.Client.Get(ctx, key).Val()), &value)
		named[key] = value.SandboxID
	}
	return named
}

func (c *checker) listRuns() []v1alpha1.SandboxRun {
	var list v1alpha1.SandboxRunList
	Expect(c.kube.List(ctx, &list, client.InNamespace(namespace))).To(Succeed())
	return list.Items
}

// checkRuns knows that the commands cannot fail, and that only the end of its sandbox can hide how one ended.
func (c *checker) checkRuns(f findings, sessions map[string]bool) {
	runs, rings := c.listRuns(), c.bell.counts()
	for _, run := range runs {
		switch result := run.Status.Result; {
		case result == "" && sessions[run.Spec.SessionName]:
			f.add(stuck, "%s on %s: %+v", run.Name, run.Spec.SessionName, meta.FindStatusCondition(run.Status.Conditions, "Ready"))
		case result == v1alpha1.RunSucceeded && rings[run.Name] == 0:
			f.add(stuck, "%s is said to have succeeded, and never started", run.Name)
		case result != "" && result != v1alpha1.RunSucceeded && !c.ended(run.Status.SandboxID):
			f.add(stuck, "%s in healthy sandbox %s: %+v", run.Name, run.Status.SandboxID, meta.FindStatusCondition(run.Status.Conditions, "Ready"))
		}
	}
}

// coverage says how much the checker had to look at.
func (c *checker) coverage() string {
	results := map[v1alpha1.RunResult]int{}
	for _, run := range c.listRuns() {
		results[run.Status.Result]++
	}
	made := slices.DeleteFunc(c.proxy.Calls(faultproxy.Create), func(call faultproxy.Call) bool { return call.SandboxID == "" })
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprintf("%d sandboxes made, %d bound, %d of them as replacements, %d with saved work\n"+
		"%d readings of a sandbox's files; runs: %d succeeded, %d unknown\n",
		len(made), len(c.holders), c.replacements, len(c.restored),
		c.readings, results[v1alpha1.RunSucceeded], results[v1alpha1.RunUnknown])
}
