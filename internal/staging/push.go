package staging

import (
	"context"
	"errors"
	"io"
	"math"

	"github.com/sessionsandbox/sessionsandbox/internal/guard"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/archive"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/box"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/cache"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/source"
)

// push prepares a remote entry that travels through the operator. A large file is sent ahead of its batch.
func (r *run) push(ctx context.Context, p *parcel) error {
	if err := r.startDownload(p); err != nil {
		return err
	}
	// A file goes on while it still arrives, unless the sandbox may have it and only the pin is lost.
	found := r.found.records[p.key]
	early := !p.isTree() && (p.content != content{} || found.Stamp == "" || p.last.Pin != "")
	progress, err := r.await(ctx, p, -1)
	for err == nil && !progress.Done {
		if early && max(progress.Declared, progress.Received) > cache.Small {
			if err := r.sendAhead(ctx, p); err != nil {
				return err
			}
			early = false
		}
		if progress.Received > 0 && p.ahead == "" {
			r.track.moving(p.item, progress.Received, progress.Declared)
		}
		progress, err = r.await(ctx, p, progress.Received)
	}
	if err != nil {
		return err
	}
	got := content{digest: progress.Digest}
	if progress.Commit != "" {
		got = content{commit: progress.Commit}
	}
	if err := p.accept(got); err != nil || p.matches(found) {
		return err
	}
	p.data = io.NewSectionReader(p.download, 0, progress.Received)
	if err := r.describe(ctx, p); err != nil || p.isTree() || p.ahead != "" || progress.Received <= cache.Small {
		return err
	}
	return r.sendAhead(ctx, p)
}

func (r *run) startDownload(p *parcel) error {
	remote, err := source.Open(&p.entry.Source, r.access)
	if err != nil {
		return err
	}
	request := cache.Request{
		Scope:  r.req.Session.Namespace + "/" + guard.Key(r.access.Sources),
		Source: remote, Digest: p.content.digest, Commit: p.content.commit, MaxBytes: r.budget.limits.Bytes,
		Refresh: p.last.Pin != "" && p.last.Pin != p.pin(),
	}
	switch {
	case p.entry.Extract:
		request.MaxBytes = r.budget.limits.Packed()
	case p.isTree():
		request.MaxBytes = math.MaxInt64 // These sources weigh their files themselves.
	}
	p.download = r.stager.cache.Get(request)
	return nil
}

// await is Download.Await, with a file's size held against the budget: the declared one first, then the real one.
func (r *run) await(ctx context.Context, p *parcel, offset int64) (cache.Progress, error) {
	progress, err := p.download.Await(ctx, offset)
	if err == nil && !p.isTree() {
		err = r.budget.claim(p.key, max(progress.Declared, progress.Received), 1)
		p.sized()
	}
	if errors.Is(err, archive.ErrTooManyBytes) {
		err = sized(archive.ErrTooManyBytes, progress.Declared) // Where a stream was cut off says nothing of its size.
	}
	return progress, err
}

func (r *run) sendAhead(ctx context.Context, p *parcel) error {
	p.ahead = r.box.Temp()
	return r.box.Upload(ctx, p.ahead, r.inTurn(ctx, func(offset int64) io.ReadCloser {
		return io.NopCloser(&follower{ctx: ctx, run: r, parcel: p, offset: offset})
	}))
}

// follower reads a download as it arrives.
type follower struct {
	ctx      context.Context
	run      *run
	parcel   *parcel
	offset   int64
	progress cache.Progress
}

func (f *follower) Read(buffer []byte) (n int, err error) {
	if f.offset >= f.progress.Received {
		if f.progress, err = f.run.await(f.ctx, f.parcel, f.offset); err != nil {
			return 0, err
		}
		if f.offset >= f.progress.Received {
			return 0, io.EOF
		}
	}
	n, err = f.parcel.download.ReadAt(buffer[:min(int64(len(buffer)), f.progress.Received-f.offset)], f.offset)
	f.offset += int64(n)
	f.run.track.moving(f.parcel.item, f.offset, f.progress.Declared)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF // The cache's file is shorter than what was written to it.
	}
	return n, err
}

// inTurn makes a stream wait for a turn once it proves to be large.
func (r *run) inTurn(ctx context.Context, open box.Stream) box.Stream {
	return func(offset int64) io.ReadCloser {
		return &turnTaker{ReadCloser: open(offset), ctx: ctx, stager: r.stager, offset: offset}
	}
}

type turnTaker struct {
	io.ReadCloser
	ctx     context.Context
	stager  *Stager
	offset  int64
	hasTurn bool
}

func (t *turnTaker) Read(buffer []byte) (int, error) {
	if t.offset > cache.Small && !t.hasTurn {
		if err := t.stager.uploads.Acquire(t.ctx, 1); err != nil {
			return 0, err
		}
		t.hasTurn = true
	}
	n, err := t.ReadCloser.Read(buffer)
	t.offset += int64(n)
	return n, err
}

func (t *turnTaker) Close() error {
	if t.hasTurn {
		t.stager.uploads.Release(1)
	}
	return t.ReadCloser.Close()
}
