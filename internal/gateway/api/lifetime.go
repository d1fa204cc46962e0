package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/agent/rest"
	"github.com/sessionsandbox/sessionsandbox/internal/e2bapi"
	"github.com/sessionsandbox/sessionsandbox/internal/gateway/gate"
	"github.com/sessionsandbox/sessionsandbox/internal/retry"
)

const (
	// AnnotationLifecycle remembers what a create has asked for, since a pause changes spec.expires.
	AnnotationLifecycle = "sessionsandbox.dev/lifecycle"
	fieldManager        = client.FieldOwner("sessionsandbox-gateway")
	// answerLimit is within the 60 seconds that E2B's clients give a request.
	answerLimit = 50 * time.Second
)

type lifecycle struct {
	Version    int                   `json:"version"`
	Action     v1alpha1.ExpiryAction `json:"action"`
	AutoResume bool                  `json:"autoResume,omitempty"`
	Timeout    int32                 `json:"timeout"`
}

func lifecycleOf(object *v1alpha1.SessionSandbox) (l lifecycle) {
	if json.Unmarshal([]byte(object.Annotations[AnnotationLifecycle]), &l) == nil && l.Version == 1 {
		return l
	}
	if object.Spec.Expires != nil {
		return lifecycle{Action: object.Spec.Expires.Action}
	}
	return lifecycle{Action: v1alpha1.ExpiryDelete}
}

// after rounds up, since the API stores whole seconds.
func after(seconds int32) metav1.Time {
	return metav1.NewTime(time.Now().Add(time.Duration(seconds)*time.Second + time.Second - 1).Truncate(time.Second))
}

// change edits the latest version of a session, and has this replica see the result at once.
func (a *API) change(ctx context.Context, session *gate.Session, edit func(*v1alpha1.SessionSandbox) error) (object *v1alpha1.SessionSandbox, err error) {
	known := session.Object()
	if known == nil {
		return nil, errNotFound
	}
	err = retry.OnConflict(func() error {
		object = &v1alpha1.SessionSandbox{}
		if err := a.Cluster.Get(ctx, client.ObjectKeyFromObject(known), object); err != nil {
			return err
		}
		if object.UID != known.UID || gate.IsGone(object, time.Now()) {
			return errNotFound
		}
		before := object.DeepCopy()
		if err := edit(object); err != nil || equality.Semantic.DeepEqual(before, object) {
			return err
		}
		return a.Cluster.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), fieldManager)
	})
	if apierrors.IsNotFound(err) {
		return nil, errNotFound
	} else if err != nil {
		return nil, explain(err)
	}
	session.Update(Slim(object))
	return object, nil
}

// explain passes on the API server's refusal of a request. For its other failures, clients may try again.
func explain(err error) error {
	_, known := errors.AsType[*rest.Error](err)
	switch {
	case known:
		return err
	case apierrors.IsInvalid(err), apierrors.IsRequestEntityTooLargeError(err):
		return rest.Errorf(http.StatusBadRequest, "%.2000s", err.Error())
	case apierrors.IsForbidden(err):
		return rest.Errorf(http.StatusForbidden, "the cluster refused: %.2000s", err.Error())
	}
	return rest.Errorf(http.StatusServiceUnavailable, "the cluster's API server did not take the change; try again")
}

// changeSession changes the call's session, under its key's rate.
func (c *call) changeSession(edit func(*v1alpha1.SessionSandbox) error) (err error) {
	if err = c.limit(c.key.changes, "changes"); err == nil {
		c.object, err = c.change(c.r.Context(), c.session, edit)
	}
	return err
}

// extend resumes a session, and moves its deadline later if it has one.
func extend(seconds int32) func(*v1alpha1.SessionSandbox) error {
	return func(object *v1alpha1.SessionSandbox) error {
		object.Spec.Paused = false
		if expires, at := object.Spec.Expires, after(seconds); expires != nil {
			if expires.Action = lifecycleOf(object).Action; expires.At.Before(&at) {
				expires.At = at
			}
		}
		return nil
	}
}

// ResumesOnTraffic reports whether a session is paused, and was created with autoResume.
func ResumesOnTraffic(object *v1alpha1.SessionSandbox) bool {
	return object.Spec.PausedAt(time.Now()) && madeByKey(object) && lifecycleOf(object).AutoResume
}

// Resume resumes such a session for its first timeout, and for at least as long as E2B does. Requests that come together share one write.
func (a *API) Resume(ctx context.Context, session *gate.Session) error {
	_, err, _ := a.resumes.Do(session.ID, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerLimit)
		defer cancel()
		return a.change(ctx, session, func(object *v1alpha1.SessionSandbox) error {
			if !ResumesOnTraffic(object) {
				return nil
			}
			return extend(max(lifecycleOf(object).Timeout, e2bapi.V2Timeout))(object)
		})
	})
	return err
}

type timeoutRequest struct {
	Timeout  *int32 `json:"timeout"`
	Duration int32  `json:"duration"`
}

// connect does not wait for the sandbox, and wakes no idle one. The next request to it does both.
func (c *call) connect() error {
	status := http.StatusOK
	if c.object.Spec.PausedAt(time.Now()) {
		status = http.StatusCreated
	}
	var request timeoutRequest
	if err := rest.Read(c.r, &request); err != nil {
		return err
	}
	switch timeout := *cmp.Or(request.Timeout, new(int32(e2bapi.V2Timeout))); {
	case timeout < 0:
		return rest.Errorf(http.StatusBadRequest, "give a timeout of 0 or more seconds")
	case c.object.Status.MaxAgeReached:
		return rest.Errorf(http.StatusGone, "the session is past its class's maxAge; create another")
	case madeByKey(c.object):
		if err := c.changeSession(extend(timeout)); err != nil {
			return err
		}
	case status == http.StatusCreated:
		return errNotOwn
	}
	rest.Write(c.w, status, c.connection(c.object))
	return nil
}

func (c *call) resume() error {
	if !c.object.Spec.PausedAt(time.Now()) {
		return rest.Errorf(http.StatusConflict, "the sandbox is already running")
	}
	return c.connect()
}

// whileRunning makes a change that a paused session does not take.
func (c *call) whileRunning(refusal string, edit func(*v1alpha1.SessionSandbox) error) error {
	return c.changeSession(func(object *v1alpha1.SessionSandbox) error {
		if object.Spec.PausedAt(time.Now()) {
			return rest.Errorf(http.StatusConflict, "%s", refusal)
		}
		return edit(object)
	})
}

const connectFirst = "the sandbox is paused; connect to it first"

func (c *call) setTimeout() error {
	var request timeoutRequest
	if err := rest.Read(c.r, &request); err != nil {
		return err
	}
	if request.Timeout == nil || *request.Timeout < 0 {
		return rest.Errorf(http.StatusBadRequest, "give a timeout of 0 or more seconds")
	}
	return c.noContent(c.whileRunning(connectFirst, func(object *v1alpha1.SessionSandbox) error {
		object.Spec.Expires = &v1alpha1.Expiry{At: after(*request.Timeout), Action: lifecycleOf(object).Action}
		return nil
	}))
}

func (c *call) refresh() error {
	var request timeoutRequest
	if err := rest.Read(c.r, &request); err != nil {
		return err
	}
	return c.noContent(c.whileRunning(connectFirst, extend(max(request.Duration, e2bapi.V1Timeout))))
}

// pause succeeds once the spec has it, even if the stop takes longer than the answer may. A client would kill the sandbox otherwise.
// As on E2B, a paused sandbox outlives its deadline.
func (c *call) pause() error {
	err := c.whileRunning("the sandbox is already paused", func(object *v1alpha1.SessionSandbox) error {
		if object.Spec.Paused = true; object.Spec.Expires != nil {
			object.Spec.Expires.Action = v1alpha1.ExpiryPause
		}
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := c.waiting()
	defer cancel()
	_, _ = c.session.Await(ctx, func(object *v1alpha1.SessionSandbox) bool {
		sb := object.Status.Sandbox
		stopped := !sb.Exists() || sb.State == v1alpha1.SandboxPaused && !sb.Releasing
		return !object.Spec.Paused || object.Status.ObservedGeneration == object.Generation && stopped
	})
	return c.noContent(nil)
}

func (c *call) kill() error {
	err := c.remove(c.r.Context(), c.object)
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return errNotFound
	} else if err != nil {
		return explain(err)
	}
	return c.noContent(nil)
}

// remove deletes a session, and has this replica see that at once.
func (a *API) remove(ctx context.Context, object *v1alpha1.SessionSandbox) error {
	err := a.Cluster.Delete(ctx, object.DeepCopy(), client.Preconditions{UID: &object.UID})
	if session := a.Sessions.Find(object.GatewayID()); err == nil && session != nil {
		session.End()
	}
	return err
}

func (c *call) noContent(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}
