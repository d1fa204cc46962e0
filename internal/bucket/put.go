package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
)

// PartBytes is how much of a stream Put holds at a time. S3 takes 10,000 parts, so an object can have 78 GiB.
const PartBytes = 8 << 20

// Folder joins a prefix, as people type it, and names into a key prefix that ends in a slash.
func Folder(prefix string, names ...string) string {
	return strings.TrimPrefix(path.Join(path.Clean("/"+strings.TrimSpace(prefix)), path.Join(names...)), "/") + "/"
}

// Put stores all of content under key, or nothing, and returns its size. An error of content comes back wrapped.
func (b *Bucket) Put(ctx context.Context, key, contentType string, content io.Reader) (int64, error) {
	source := &strictReader{Reader: content}
	var first bytes.Buffer
	size, err := first.ReadFrom(io.LimitReader(source, PartBytes))
	if err != nil {
		return 0, err
	}
	var body io.Reader = bytes.NewReader(first.Bytes())
	if size == PartBytes {
		body, size = io.MultiReader(body, source), -1
	}
	info, err := b.Client.PutObject(ctx, b.Name, key, body, size, minio.PutObjectOptions{
		ContentType: contentType, PartSize: PartBytes, SendContentMd5: true, DisableContentSha256: true,
	})
	if source.err != nil {
		return 0, source.err
	}
	return info.Size, Explain(err)
}

// strictReader wraps errors, because the client takes a bare io.ErrUnexpectedEOF for the end of an object.
type strictReader struct {
	io.Reader
	err error
}

func (r *strictReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err == nil || errors.Is(err, io.EOF) && errors.Unwrap(err) == nil {
		return n, err
	}
	r.err = fmt.Errorf("%w", err)
	return n, r.err
}
