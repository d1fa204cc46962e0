// Package problem is the error that says what happens next: it carries the reason that a user
// reads in a condition. It knows nothing of who raised it.
package problem

import (
	"errors"
	"fmt"
	"time"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

// Error is a failure with a reason from the API. Its text goes into status and Events,
// so it names the thing and the remedy, and holds no secret.
type Error struct {
	Reason string
	// RetryAfter is how long to wait before trying again. Zero leaves that to the caller's backoff.
	RetryAfter time.Duration
	err        error
}

// New formats a problem as fmt.Errorf does, %w included.
func New(reason, format string, args ...any) *Error {
	return &Error{Reason: reason, err: fmt.Errorf(format, args...)}
}

// After sets RetryAfter.
func (e *Error) After(wait time.Duration) *Error {
	e.RetryAfter = wait
	return e
}

func (e *Error) Error() string { return e.err.Error() }
func (e *Error) Unwrap() error { return e.err }

// Reason returns the reason of the outermost problem in err, or "".
func Reason(err error) string {
	if p, ok := errors.AsType[*Error](err); ok {
		return p.Reason
	}
	return ""
}

// Or gives err the reason unless it has one already. It returns nil for nil.
func Or(reason string, err error) error {
	if err == nil || Reason(err) != "" {
		return err
	}
	return &Error{Reason: reason, err: err}
}

// Stalls reports whether a reason needs a person, as opposed to time.
func Stalls(reason string) bool {
	switch reason {
	case v1alpha1.ReasonSourceNotAllowed, v1alpha1.ReasonDigestMismatch, v1alpha1.ReasonInputTooLarge,
		v1alpha1.ReasonInvalidArchive, v1alpha1.ReasonPathNotAllowed, v1alpha1.ReasonWorkDirNotAllowed,
		v1alpha1.ReasonSetupFailed, v1alpha1.ReasonTenantNotAllowed, v1alpha1.ReasonSessionConflict,
		v1alpha1.ReasonUnsupportedBinding, v1alpha1.ReasonUnsupported, v1alpha1.ReasonSandboxLost,
		v1alpha1.ReasonInvalidCommand:
		return true
	}
	return false
}
