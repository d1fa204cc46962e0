package controllers

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/binding"
	"github.com/sessionsandbox/sessionsandbox/internal/metrics"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
)

// leaseWithoutClass is the API's default, for a session whose class has been deleted.
const leaseWithoutClass = 30 * time.Minute

// holdLeases has every running sandbox renewed, whatever its session's conditions say and however long
// the queue of sessions is. It returns the IDs of all bound sandboxes.
func (p *provider) holdLeases() map[string]bool {
	bound := make(map[string]bool, len(p.own))
	for _, session := range p.own {
		last := session.Status.Sandbox
		if !last.Exists() {
			continue
		}
		bound[last.ID] = true
		lease := leaseWithoutClass
		if class := p.classes[session.Spec.ClassName]; class != nil {
			lease = class.Spec.Lease.Value()
		}
		if last.State == v1alpha1.SandboxRunning {
			p.account.Hold(last.ID, lease)
		}
	}
	return bound
}

// wakeDrifted wakes the sessions whose status differs from the provider's list or from Redis. The rest cost nothing.
func (r *ProviderReconciler) wakeDrifted(ctx context.Context, p *provider) {
	sessions := slices.DeleteFunc(slices.Clone(p.own), func(session *v1alpha1.SessionSandbox) bool {
		return session.Status.Sandbox == nil || session.Status.MaxAgeReached || session.DeletionTimestamp != nil
	})
	// In batches, so that memory does not grow with the number of sessions.
	for batch := range slices.Chunk(sessions, 500) {
		records, err := r.Bindings.ReadAll(ctx, identitiesOf(batch))
		for i, session := range batch {
			if sandboxDrifted(session, p.account) || err == nil && bindingDrifted(r.Installation, session, records[i]) {
				r.sessions.wake(client.ObjectKeyFromObject(session))
			}
		}
		if err == nil {
			r.noteTurns(ctx, p, batch)
		}
	}
}

func sandboxDrifted(session *v1alpha1.SessionSandbox, account *sandbox.Account) bool {
	switch last := session.Status.Sandbox; last.State {
	case v1alpha1.SandboxRunning:
		return account.Seen(last.ID) != sandbox.Running
	case v1alpha1.SandboxPaused:
		return account.Seen(last.ID) != sandbox.Paused
	}
	return false
}

func bindingDrifted(installation string, session *v1alpha1.SessionSandbox, record binding.Record) bool {
	if !session.Status.Sandbox.Exists() {
		return record.State != binding.Absent
	}
	return !sandbox.SessionOf(installation, session, nil).Bound(record) ||
		record.Binding.Ready != holds(session.Status.Status, v1alpha1.ConditionAvailable)
}

// noteTurns counts an open turn lease as activity.
func (r *ProviderReconciler) noteTurns(ctx context.Context, p *provider, sessions []*v1alpha1.SessionSandbox) {
	sessions = slices.DeleteFunc(slices.Clone(sessions), func(session *v1alpha1.SessionSandbox) bool {
		class := p.classes[session.Spec.ClassName]
		return class == nil || class.Spec.Idle == nil
	})
	open, _ := r.Bindings.OpenTurns(ctx, identitiesOf(sessions)) // a session looks again before it goes idle
	for i := range open {
		if memory := r.memories.peek(sessions[i]); open[i] && memory != nil {
			memory.touch()
		}
		if open[i] && sessions[i].Status.Idle != nil {
			r.sessions.wake(client.ObjectKeyFromObject(sessions[i]))
		}
	}
}

func identitiesOf(sessions []*v1alpha1.SessionSandbox) []binding.Identity {
	identities := make([]binding.Identity, len(sessions))
	for i, session := range sessions {
		identities[i] = sandbox.Identify(session)
	}
	return identities
}

// sweep removes or reports the account's orphans.
func (r *ProviderReconciler) sweep(ctx context.Context, p *provider, grace time.Duration) {
	orphans := p.sweeper.Find(ctx, sandbox.ClaimsOf(p.all), grace, time.Now())
	if p.Spec.Orphans.Policy == v1alpha1.OrphanDelete && len(orphans) > 0 {
		orphans = r.removeOrphans(ctx, p, orphans)
	}
	left := map[string]bool{} // a sandbox and its binding are one orphan
	for _, orphan := range orphans {
		left[orphan.SandboxID] = true
	}
	if len(left) > int(p.Status.Orphans) {
		event{true, "OrphansFound", "Sweep", fmt.Sprintf("no object claims these sandboxes or their bindings: %q", sortedKeys(left))}.send(r.Recorder, p.SandboxProvider)
	}
	p.Status.Orphans = int32(len(left))
	metrics.Orphans.WithLabelValues(p.Name).Set(float64(len(left)))
	metrics.OrphansRemoved.WithLabelValues(p.Name) // from zero, so that the first one shows as an increase
}

// removeOrphans returns those that it failed to remove.
func (r *ProviderReconciler) removeOrphans(ctx context.Context, p *provider, orphans []sandbox.Orphan) (left []sandbox.Orphan) {
	// The cache is good enough to suspect an orphan, but not to delete one.
	live, err := listSessions(ctx, r.Reader)
	if err != nil {
		return orphans
	}
	claims, until := sandbox.ClaimsOf(live), time.Now().Add(max(p.Spec.SyncInterval.Value()/2, 2*time.Second))
	for i, orphan := range orphans {
		if time.Now().After(until) && p.DeletionTimestamp == nil { // the next sync is due, and the claims are getting old
			return append(left, orphans[i:]...)
		}
		if p.mayYetBind(ctx, orphan, live) {
			left = append(left, orphan)
			continue
		}
		switch removed, err := p.sweeper.Remove(ctx, orphan, claims); {
		case err != nil:
			log.FromContext(ctx).Info("An orphan is left for the next sweep", "sandbox", orphan.SandboxID, "cause", err.Error())
			left = append(left, orphan)
		case removed:
			metrics.OrphansRemoved.WithLabelValues(p.Name).Inc()
			event{false, "OrphanRemoved", "Sweep " + orphan.SandboxID, "removed what was left of sandbox " + orphan.SandboxID}.send(r.Recorder, p.SandboxProvider)
		}
	}
	return left
}

// mayYetBind reports whether an orphan could be the successor of its session's sandbox, which status does not show yet.
// The binding would say so, but Redis can lose it. Only a predecessor that is seen to live rules it out.
func (p *provider) mayYetBind(ctx context.Context, orphan sandbox.Orphan, sessions []v1alpha1.SessionSandbox) bool {
	for i := range sessions {
		last := sessions[i].Status.Sandbox
		if !last.Exists() || last.Provider != p.Name || sandbox.Identify(&sessions[i]) != orphan.Identity {
			continue
		}
		p.account.Doubt(last.ID)
		if _, err := p.account.Observe(ctx, last.ID); err != nil {
			return true
		}
	}
	return false
}

func (r *ProviderReconciler) seenAnywhere(id string) bool {
	return slices.ContainsFunc(r.openAccounts(), func(account *sandbox.Account) bool { return account.Seen(id) != "" })
}
