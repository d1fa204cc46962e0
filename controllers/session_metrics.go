package controllers

import (
	"context"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/metrics"
)

func (s *session) measure(before *v1alpha1.SessionSandboxStatus) {
	if s.Status.Epoch > before.Epoch && s.Status.LastReplacement != nil {
		metrics.Replacements.WithLabelValues(s.Status.LastReplacement.Reason).Inc()
	}
	if !s.memory.newSince.IsZero() && holds(s.Status.Status, v1alpha1.ConditionAvailable) {
		metrics.TimeToReady.Observe(time.Since(s.memory.newSince).Seconds())
		s.memory.newSince = time.Time{}
	}
}

// serveMetrics is a manager.Runnable, and so runs on the leader alone.
func (r *SessionReconciler) serveMetrics(ctx context.Context) error {
	for _, reason := range []string{v1alpha1.ReasonSandboxLost, v1alpha1.ReasonReleased, reasonAdopted} {
		metrics.Replacements.WithLabelValues(reason) // from zero, so that the first one shows as an increase
	}
	metrics.OnScrape(func() metrics.Snapshot {
		stats := r.Stager.Stats()
		snapshot := metrics.Snapshot{
			Sessions:    map[string]int{"available": 0, "reconciling": 0, "stalled": 0, "paused": 0, "released": 0, "deleting": 0},
			BytesStaged: stats.BytesStaged, CacheHits: stats.CacheHits, CacheMisses: stats.CacheMisses,
		}
		sessions, _ := listSessions(ctx, r.Client) // fails only during shutdown
		for i := range sessions {
			snapshot.Sessions[stateOf(&sessions[i])]++
		}
		return snapshot
	})
	return nil
}

func stateOf(session *v1alpha1.SessionSandbox) string {
	status := session.Status.Status
	switch {
	case session.DeletionTimestamp != nil:
		return "deleting"
	case holds(status, v1alpha1.ConditionStalled):
		return "stalled"
	case !holds(status, v1alpha1.ConditionReady):
		return "reconciling"
	case holds(status, v1alpha1.ConditionAvailable):
		return "available"
	case condition(status, v1alpha1.ConditionReady).Reason == v1alpha1.ReasonPaused:
		return "paused"
	default:
		return "released"
	}
}
