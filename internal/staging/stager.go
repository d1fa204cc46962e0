// Package staging makes a sandbox's files match a session's spec: it plans their paths, fetches what
// changed, and has it put in place in batches. It knows no provider and writes nothing to Kubernetes.
package staging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/jobs"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/cache"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/remote"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/source"
	"github.com/sessionsandbox/sessionsandbox/internal/workspace"
)

const (
	defaultCacheBytes = 10 << 30
	// attempts is how often a staging starts again because another one changed the sandbox meanwhile.
	attempts = 8
)

// Options configures a Stager.
type Options struct {
	// CacheDir holds fetched content across restarts. Empty means a temporary directory, which Close removes.
	CacheDir string
	// CacheBytes bounds it. Zero means 10 GiB.
	CacheBytes int64
}

// Stager stages any number of sessions at once.
type Stager struct {
	cache       *cache.Cache
	lists       listBudgets
	states      stateBudgets
	tempDir     string
	bytesStaged atomic.Int64
}

// Request is one session's staging.
type Request struct {
	// Session is only read. Its status holds the pins and the attachments' paths.
	Session *v1alpha1.SessionSandbox
	Class   *v1alpha1.SandboxClass
	Sandbox *envd.Client
	Objects source.Objects
	// Secrets is told of each file from a Secret before that lands. It may be nil.
	Secrets *SecretFiles
	// Fresh says that the sandbox was just created, so that its manifest need not be read.
	Fresh bool
	// Overwrite lets a new or changed entry of workspaceFiles replace files that were edited.
	Overwrite bool
	// Verify checks that the inputs and attachments which the manifest lists are really there.
	Verify bool
	// Confirm, if set, is called each time the manifest has been read, and its error ends the staging. A batch lands only
	// on the manifest that was read, so a staging that is confirmed cannot undo a later one.
	Confirm func(context.Context) error
	// Progress, if set, is called at the start, so that a new or changed entry shows as Pending, then a few times a second
	// while something changes, and never after Stage has returned.
	Progress func(v1alpha1.FilesStatus)
}

// Report is the outcome of a staging.
type Report struct {
	// Files has every entry, also when Stage fails.
	Files v1alpha1.FilesStatus
	// Retry says that an entry was skipped for a cause that may pass.
	Retry bool
	// Missing names the entries whose files Verify did not find as they were staged.
	Missing []string
}

// Stats are totals since New.
type Stats struct {
	BytesStaged, CacheHits, CacheMisses int64
}

// New returns a Stager, which the caller closes.
func New(options Options) (*Stager, error) {
	s := &Stager{}
	var err error
	if options.CacheDir == "" {
		if s.tempDir, err = os.MkdirTemp("", "sessionsandbox-cache"); err != nil {
			return nil, fmt.Errorf("open the cache: %w", err)
		}
	}
	if s.cache, err = cache.Open(cmp.Or(options.CacheDir, s.tempDir), cmp.Or(options.CacheBytes, defaultCacheBytes)); err != nil {
		return nil, err
	}
	return s, nil
}

// Close ends the fetches that are still running.
func (s *Stager) Close() {
	s.cache.Close()
	_ = os.RemoveAll(s.tempDir)
}

// Stats returns the totals.
func (s *Stager) Stats() Stats {
	return Stats{BytesStaged: s.bytesStaged.Load(), CacheHits: s.cache.Hits.Load(), CacheMisses: s.cache.Misses.Load()}
}

// Stage makes the workspace's folders and brings the files in step with the spec. One entry's failure does
// not hold up the others. The error is a problem that names the entry, or the cause of ctx's end.
// Inside a job, its transfers wait for room from the job runner, so it must not be called inside a step.
func (s *Stager) Stage(ctx context.Context, req Request) (Report, error) {
	home, err := findHome(ctx, req)
	items, refused := plan(req.Session, req.Class, cmp.Or(home, unknownHome))
	track := newTracker(items, req.Fresh)
	if err != nil {
		return Report{Files: req.Session.Status.FilesStatus}, err
	}
	if dir := attachmentsDir(req.Class); workspace.Within(workspace.StateDir, dir) {
		report, _ := track.report()
		return report, notAllowed("the attachmentsDir of class %q is under %s, which is the operator's", req.Class.Name, workspace.StateDir)
	}
	if len(refused) > 0 { // Change nothing while a path is refused, so that a typo never removes files.
		for _, r := range refused {
			track.failed(r.item, r.err)
		}
		report, _ := track.report()
		return report, refused[0]
	}

	var publisher sync.WaitGroup
	publishing, stop := context.WithCancel(ctx)
	defer stop()
	if req.Progress != nil {
		req.Progress(filesStatus(items, func(it *item) v1alpha1.EntryStatus { return track.statuses[it.key] }))
		publisher.Go(func() {
			// A panic here costs only the progress reports, and Catch logs it.
			_ = jobs.Catch(ctx, func() error { track.publish(publishing, req.Progress); return nil })
		})
	}
	share := s.states.newShare(req.Session.Namespace)
	err = remote.ErrStale
	for attempt := 0; attempt < attempts && errors.Is(err, remote.ErrStale); attempt++ {
		err = share.run(ctx, func() error {
			p := newPass(s, req, track, share.use)
			p.sandbox.Home, req.Fresh = home, false
			return p.stage(ctx)
		})
	}
	stop()
	publisher.Wait()

	report, failure := track.report()
	switch {
	case err == nil:
		return report, failure
	case ctx.Err() != nil:
		return report, context.Cause(ctx)
	}
	return report, problem.Or(v1alpha1.ReasonSandboxUnavailable, fmt.Errorf("staging: %w", err))
}

// findHome asks the sandbox for the user's home, if an entry lies there.
func findHome(ctx context.Context, req Request) (string, error) {
	if !slices.ContainsFunc(req.Session.Spec.WorkspaceFiles, func(entry v1alpha1.Entry) bool { return !path.IsAbs(place(workspace.Dir, entry)) }) {
		return "", nil
	}
	return remote.New(req.Sandbox, attachmentsDir(req.Class)).FindHome(ctx)
}
