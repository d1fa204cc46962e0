package staging

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/jobs"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/cache"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/remote"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/source"
)

const (
	fetchesPerSession = 16
	// batchWait is how long a finished entry waits for others to share its batch.
	batchWait = 250 * time.Millisecond
	// headStart is how long optional entries wait for the required ones to take their share of the budget.
	headStart = 2 * time.Second
)

// pass is one attempt to stage a session. Entries are prepared concurrently, and committed by one goroutine.
type pass struct {
	stager  *Stager
	req     Request
	track   *tracker
	sandbox *remote.Sandbox
	budget  *budget
	access  source.Access
	use     UseMemory

	// found is the inventory at the start, and does not change.
	found inventory

	// Only the goroutine that commits uses the remaining fields.
	have      inventory
	manifest  []byte
	leftovers bool
	indexes   *indexes
	// outdated holds the entries that are to be replaced.
	outdated sets.Set[key]
}

func newPass(s *Stager, req Request, track *tracker, use UseMemory) *pass {
	p := &pass{stager: s, req: req, track: track, use: use, budget: newBudget(req.Class), outdated: sets.New[key]()}
	p.sandbox = remote.New(req.Sandbox, attachmentsDir(req.Class))
	p.access = source.Access{Objects: req.Objects, Sources: *req.Class.Spec.Sources.DeepCopy(), Limits: p.budget.limits}
	p.indexes = newIndexes(p.sandbox, max(p.budget.limits.Entries, defaultEntries), use)
	return p
}

// stage returns an error only if the sandbox as a whole fails. The tracker has each entry's outcome.
func (p *pass) stage(ctx context.Context) error {
	defer p.sandbox.Close(ctx)
	if err := p.survey(ctx); err != nil {
		return err
	}
	work := p.skipUnchanged(ctx)
	ready := make(chan *transfer, len(work))
	var workers sync.WaitGroup
	working, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		workers.Wait()
		for _, t := range work {
			t.release(true)
		}
	}()
	workers.Go(func() { p.prepareAll(working, &workers, work, ready) })
	for left := len(work); ; {
		transfers := nextBatch(ready, left)
		if err := p.commit(ctx, transfers); err != nil {
			return err
		}
		for _, t := range transfers {
			if t.releaseList != nil { // It is read back from the sandbox if a later batch needs it.
				delete(p.indexes.read, t.record.Index+t.path)
			}
			t.release(false)
		}
		if left -= len(transfers); left == 0 {
			p.discardUploads(ctx, work)
			return nil
		}
	}
}

func (p *pass) survey(ctx context.Context) (err error) {
	if !p.req.Fresh {
		if p.manifest, p.leftovers, err = p.sandbox.Survey(ctx, p.use.forManifest()); err != nil {
			return err
		}
		if p.req.Confirm != nil {
			if err = p.req.Confirm(ctx); err != nil {
				return err
			}
		}
	}
	p.found = parseManifest(p.manifest, attachmentsDir(p.req.Class))
	if err = p.noteSecretsFound(ctx); err == nil && (p.req.Verify || p.sandbox.InputLost()) {
		err = p.verify(ctx)
	}
	p.have = p.found.clone()
	return err
}

// verify clears the stamp of each entry whose files are missing or changed. It skips workspace files, which the agent may change.
func (p *pass) verify(ctx context.Context) error {
	var records []record
	var questions []remote.Question
	var right []string
	for _, rec := range p.found.records {
		question, answer := remote.Digest(rec.Path), rec.SHA256
		switch {
		case rec.List == workspaceFiles:
			continue
		case rec.Index != "":
			question, answer = remote.Complete(rec.Index), remote.Yes
		case rec.Bytes > cache.Small: // Hashing gigabytes would make every resume slow.
			question, answer = remote.Size(rec.Path), strconv.FormatInt(rec.Bytes, 10)
		}
		records, questions, right = append(records, rec), append(questions, question), append(right, answer)
	}
	answers, err := p.sandbox.Inspect(ctx, questions...)
	for i, answer := range answers {
		if answer != right[i] {
			if records[i].Stamp != "" {
				p.track.lost = append(p.track.lost, records[i].key.String())
			}
			records[i].Stamp = ""
			p.found.records[records[i].key] = records[i]
		}
	}
	return err
}

// skipUnchanged marks the entries that the sandbox already has as staged, and returns the others.
func (p *pass) skipUnchanged(ctx context.Context) []*transfer {
	var work []*transfer
	for _, it := range p.track.items {
		t := &transfer{item: it, claimed: func() {}}
		if it.isLocal() {
			t.err = jobs.Catch(ctx, func() error { return p.readLocal(ctx, t) })
		} else {
			t.content = it.wanted()
		}
		if rec := p.found.records[it.key]; t.err == nil && t.matches(rec) && !it.hasMoved() {
			p.budget.setUsage(it.key, rec.Bytes, rec.Files)
			p.track.staged(it, t.content, rec)
			continue
		}
		p.track.waiting(it)
		p.outdated.Insert(it.key)
		work = append(work, t)
	}
	return work
}

// prepareAll sends every transfer to ready, prepared or failed.
func (p *pass) prepareAll(ctx context.Context, workers *sync.WaitGroup, work []*transfer, ready chan<- *transfer) {
	slots := semaphore.NewWeighted(fetchesPerSession)
	start := func(t *transfer) {
		if t.isLocal() {
			ready <- p.prepare(ctx, t)
			return
		}
		workers.Go(func() {
			if t.err = slots.Acquire(ctx, 1); t.err == nil {
				defer slots.Release(1)
			}
			ready <- p.prepare(ctx, t)
		})
	}
	claimed, required := make(chan struct{}, len(work)), 0
	for _, t := range work {
		if !t.entry.Optional {
			required++
			t.claimed = sync.OnceFunc(func() { claimed <- struct{}{} })
			start(t)
		}
	}
	for deadline := time.After(headStart); required > 0; required-- {
		select {
		case <-claimed:
		case <-deadline:
			required = 0
		}
	}
	for _, t := range work {
		if t.entry.Optional {
			start(t)
		}
	}
}

// nextBatch waits for one transfer, and returns it with those that are ready soon after.
func nextBatch(ready <-chan *transfer, left int) []*transfer {
	var transfers []*transfer
	var enough <-chan time.Time
	for len(transfers) < left {
		select {
		case t := <-ready:
			if transfers = append(transfers, t); enough == nil {
				enough = time.After(batchWait)
			}
		case <-enough:
			return transfers
		}
	}
	return transfers
}

// isFatal reports whether the whole pass failed, and not just one entry.
func isFatal(err error) bool {
	return errors.Is(err, remote.ErrStale) || errors.Is(err, errStateMemory) || problem.Reason(err) == v1alpha1.ReasonSandboxUnavailable
}
