// Package upload is a client's side of an upload attachment, for pkg/client and the gateway: it sends the bytes into a sandbox,
// where staging finds them, and reads from status what has become of them.
package upload

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/condition"
	"github.com/sessionsandbox/sessionsandbox/internal/fingerprint"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/text"
	"github.com/sessionsandbox/sessionsandbox/internal/workspace"
)

const (
	dir            = workspace.StateDir + "/uploads/"
	cleanupTimeout = 3 * time.Second
)

// Path is where an attachment's bytes wait to be staged.
func Path(name, digest string) string { return dir + fingerprint.Of(32, name, digest) }

// Check refuses names that the API server would, before the bytes are sent.
func Check(attachment v1alpha1.Attachment) error {
	fits := func(name string, limit int) bool {
		return utf8.ValidString(name) && utf8.RuneCountInString(name) <= limit
	}
	if attachment.Name == "" || !fits(attachment.Name, 253) || !fits(attachment.MessageID, 1024) || !fits(attachment.FileName, 4096) {
		return problem.New(v1alpha1.ReasonPathNotAllowed, "an attachment needs a name of up to 253 characters; its messageID may have 1,024 and its fileName 4,096, all in UTF-8")
	}
	return nil
}

// CheckSize refuses a size that a class could never stage. The class may be nil.
func CheckSize(size int64, class *v1alpha1.SandboxClass) error {
	if class == nil || class.Spec.Limits.InputBytes == nil || size <= class.Spec.Limits.InputBytes.Value() {
		return nil
	}
	return problem.New(v1alpha1.ReasonInputTooLarge, "the attachment exceeds the %s limit of class %q; raise limits.inputBytes",
		humanize.IBytes(uint64(class.Spec.Limits.InputBytes.Value())), class.Name)
}

// Send puts content where staging looks for it, and returns the attachment as the spec should have it.
// If the attachment has a sha256, the content must match it. The class may be nil.
func Send(ctx context.Context, sandbox *envd.Client, class *v1alpha1.SandboxClass, attachment v1alpha1.Attachment, content io.Reader) (v1alpha1.Attachment, error) {
	partial, sum := dir+"partial-"+rand.Text(), sha256.New()
	counted := &counter{from: io.TeeReader(content, sum), class: class}
	err := sandbox.Upload(ctx, partial, counted)
	if err = cmp.Or(counted.failure(), err); err == nil {
		digest := hex.EncodeToString(sum.Sum(nil))
		if declared := text.Digest(attachment.SHA256); declared != "" && declared != digest {
			err = problem.New(v1alpha1.ReasonDigestMismatch, "the content's SHA-256 is %s, not the declared %.100s", digest, declared)
		} else {
			attachment.Source, attachment.Upload = v1alpha1.Source{}, &v1alpha1.Upload{SHA256: digest, Bytes: counted.bytes.Load()}
			err = sandbox.Move(ctx, partial, Path(attachment.Name, digest))
		}
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = sandbox.Remove(ctx, partial) // Otherwise a later upload removes it.
	}
	return attachment, err
}

// counter ends a stream that is too large, and remembers why a stream has ended.
type counter struct {
	from  io.Reader
	class *v1alpha1.SandboxClass
	bytes atomic.Int64
	err   atomic.Pointer[error]
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	if err = cmp.Or(CheckSize(c.bytes.Add(int64(n)), c.class), err); err != nil && !errors.Is(err, io.EOF) {
		c.err.Store(&err)
	}
	return n, err
}

func (c *counter) failure() error { return *cmp.Or(c.err.Load(), new(error)) }

// NeedsRetry reports whether the spec has the attachment already, and its bytes were missing or refused.
// Only a new value of the retry annotation then has the operator look for them at once.
func NeedsRetry(session *v1alpha1.SessionSandbox, name string) bool {
	return slices.ContainsFunc(session.Status.Attachments, func(entry v1alpha1.EntryStatus) bool {
		return entry.Name == name && entry.State != v1alpha1.EntryStaged
	})
}

// Outcome says what has become of an attachment that was sent and declared. It is done once a save holds the bytes, or with an error.
func Outcome(session *v1alpha1.SessionSandbox, sent v1alpha1.Attachment) (entry v1alpha1.EntryStatus, done bool, err error) {
	status := &session.Status
	if !slices.ContainsFunc(session.Spec.Attachments, func(a v1alpha1.Attachment) bool {
		return a.Name == sent.Name && a.Upload != nil && *a.Upload == *sent.Upload
	}) {
		return entry, true, problem.New(v1alpha1.ReasonSessionConflict, "somebody changed or removed attachment %q meanwhile", sent.Name)
	}
	i := slices.IndexFunc(status.Attachments, func(entry v1alpha1.EntryStatus) bool { return entry.Name == sent.Name })
	retry := session.Annotations[v1alpha1.AnnotationRetry]
	if i < 0 || status.ObservedGeneration != session.Generation || retry != "" && text.Head(retry, v1alpha1.MaxRequest) != status.LastRetry {
		return entry, false, nil
	}
	switch entry, saving := status.Attachments[i], condition.Get(status.Status, v1alpha1.ConditionCheckpointed); {
	case entry.State == v1alpha1.EntrySkipped:
		return entry, true, problem.New(entry.Reason, "attachment %q was skipped (%s): %s", entry.Name, entry.Reason, entry.Message)
	case entry.State != v1alpha1.EntryStaged || entry.SHA256 != sent.Upload.SHA256:
		return entry, false, nil
	case entry.Unsaved && saving.Status == metav1.ConditionFalse && saving.ObservedGeneration == session.Generation:
		return entry, true, problem.New(v1alpha1.ReasonCheckpointFailed, "attachment %q is staged, but no save holds it yet: %s", entry.Name, saving.Message)
	default:
		return entry, !entry.Unsaved, nil
	}
}
