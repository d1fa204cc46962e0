package box

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sessionsandbox/sessionsandbox/internal/sandbox/envd"
)

const (
	// maxChunk keeps a request under the 256 MiB that Cube's proxy takes.
	maxChunk = 240 << 20
	// block divides every chunk's offset.
	block = 256 << 10
	// fruitlessAttempts is how often in a row a request may break without getting further.
	fruitlessAttempts = 5
	retryDelay        = 50 * time.Millisecond
)

// Stream returns the same bytes on every call, from offset on.
type Stream func(offset int64) io.ReadCloser

// Upload writes a stream to the temporary file name, in chunks. After a broken connection it goes on
// from what the sandbox has. An error of the stream is returned as it is.
func (b *Box) Upload(ctx context.Context, name string, open Stream) error {
	joins, joinCtx := errgroup.WithContext(ctx)
	joins.SetLimit(1)
	u := upload{box: b, name: name, open: open, joins: joins, size: maxChunk}
	err := u.run(joinCtx)
	if joinErr := joins.Wait(); joinErr != nil {
		return joinErr
	}
	return err
}

type upload struct {
	box   *Box
	name  string
	open  Stream
	joins *errgroup.Group

	offset, size int64
}

func (u *upload) run(ctx context.Context) error {
	body := u.open(0)
	defer func() { _ = body.Close() }()
	for fruitless := 0; ; {
		part := u.name // The first chunk is the file itself, so most files need no joining.
		if u.offset > 0 {
			part = fmt.Sprintf("%s.%d", u.name, u.offset)
		}
		sent := &chunk{from: body, left: u.size}
		err := u.box.client.Upload(ctx, path.Join(tempDir, part), sent)
		switch {
		case sent.err != nil:
			return sent.err
		case err == nil:
			if u.advance(ctx, part, sent.count); sent.left > 0 {
				return nil
			}
			fruitless, u.size = 0, min(2*u.size, maxChunk)
			continue
		}
		if fruitless++; !errors.Is(err, envd.ErrUnavailable) || fruitless == fruitlessAttempts || !pause(ctx, fruitless) {
			return u.box.trouble(err)
		}
		if u.salvage(ctx, part, sent.count) {
			fruitless = 0
		}
		_ = body.Close()
		body = u.open(u.offset)
	}
}

// salvage keeps what arrived of a broken chunk. Behind a proxy that holds requests back that is nothing, so chunks shrink instead.
func (u *upload) salvage(ctx context.Context, part string, sent int64) bool {
	if info, err := u.box.client.Stat(ctx, path.Join(tempDir, part)); err == nil && min(info.Size, sent) >= block {
		u.advance(ctx, part, min(info.Size, sent)/block*block)
		return true
	}
	u.size = max(sent/4/block, 1) * block
	return false
}

// advance has a chunk joined to the file while the next one travels.
func (u *upload) advance(ctx context.Context, part string, size int64) {
	at := strconv.FormatInt(u.offset/block, 10)
	if u.offset += size; part == u.name {
		return
	}
	u.joins.Go(func() error {
		for attempt := 1; ; attempt++ {
			_, err := u.box.run(ctx, "join", u.name, part, strconv.Itoa(block), at)
			if !errors.Is(err, envd.ErrUnavailable) || attempt == fruitlessAttempts || !pause(ctx, attempt) {
				return err
			}
		}
	})
}

// pause waits longer with each attempt, and reports whether to go on.
func pause(ctx context.Context, attempt int) bool {
	select {
	case <-time.After(retryDelay << attempt):
		return true
	case <-ctx.Done():
		return false
	}
}

// chunk is the next part of a stream.
type chunk struct {
	from        io.Reader
	left, count int64
	err         error
}

func (c *chunk) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, io.EOF
	}
	n, err := c.from.Read(p[:min(int64(len(p)), c.left)])
	c.left, c.count = c.left-int64(n), c.count+int64(n)
	if err != io.EOF {
		c.err = err
	}
	return n, err
}
