package session

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// A deposed leader may still be at work, with watches that are behind. So a job asks the API server
// before it writes files, in order not to undo what another operator has done.

var errOvertaken = problem.RetrySoon(0, "the session has changed since this step began")

// confirmSpec fails if the session declares other files or steps by now.
func (w *prepareWork) confirmSpec(ctx context.Context) error {
	return w.confirm(ctx, func(live *v1alpha1.SessionSandbox) bool { return declarations(&live.Spec).Equal(w.attempt.declared) })
}

// confirmUnrestored fails if the sandbox has its work by now, since the agent may have gone on with it.
func (w *prepareWork) confirmUnrestored(ctx context.Context) error {
	return w.confirm(ctx, func(live *v1alpha1.SessionSandbox) bool {
		sb := live.Status.Sandbox
		return sb == nil || sb.Revision == "" || sb.ID != w.object.Status.Sandbox.ID || live.Status.Epoch < w.object.Status.Epoch
	})
}

// confirmRewind fails if the rewind has ended, since repeating it would undo later work.
func (w rewindWork) confirmRewind(ctx context.Context) error {
	return w.confirm(ctx, func(live *v1alpha1.SessionSandbox) bool {
		now := live.Status.Rewinding
		return now != nil && now.Previous == w.Previous && now.Key == w.Key
	})
}

func (t target) confirm(ctx context.Context, holds func(live *v1alpha1.SessionSandbox) bool) error {
	var live v1alpha1.SessionSandbox
	if err := t.Reader.Get(ctx, client.ObjectKeyFromObject(t.object), &live); client.IgnoreNotFound(err) != nil {
		return problem.RetrySoon(0, fmt.Sprint("read the session: ", err))
	}
	if live.UID != t.object.UID || !holds(&live) {
		return errOvertaken
	}
	return nil
}
