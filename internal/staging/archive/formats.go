package archive

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	maxZstdWindow = 128 << 20
	// tarOverhead and zipOverhead are generous sizes of one member's headers.
	tarOverhead = 16 << 10
	zipOverhead = 512
	// NoteRecord is the PAX record in which the operator's own archives say what they lack.
	NoteRecord = "SESSIONSANDBOX.note"
)

// visitor sees each member in tar's terms, whatever the format.
type visitor func(header *tar.Header, content io.Reader) error

func walk(ctx context.Context, data *io.SectionReader, limits Limits, visit visitor) error {
	head := make([]byte, 4)
	if _, err := data.ReadAt(head, 0); err != nil {
		return err
	}
	begins := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	if begins("PK\x03\x04") || begins("PK\x05\x06") {
		return walkZip(ctx, data, limits, visit)
	}
	var stream io.Reader = bufio.NewReaderSize(io.NewSectionReader(data, 0, data.Size()), int(min(data.Size(), 128<<10)))
	switch {
	case begins("\x1f\x8b"):
		unzipped, err := gzip.NewReader(stream)
		if err != nil {
			return err
		}
		stream = unzipped
	case begins("\x28\xb5\x2f\xfd"), begins("\x50\x2a\x4d\x18"):
		unzipped, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return err
		}
		defer unzipped.Close()
		stream = unzipped
	}
	return walkTar(&meter{ctx: ctx, stream: stream, left: limits.Bytes + int64(limits.Entries+64)*tarOverhead}, visit)
}

func walkTar(stream io.Reader, visit visitor) error {
	members := tar.NewReader(stream)
	for {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return drain(stream)
		}
		if err != nil {
			return err
		}
		if err := visit(header, members); err != nil {
			return err
		}
	}
}

// drain reads on to the compressor's checksum. What follows that is ignored, as gzip does: macOS's tar pads what it writes to a pipe.
func drain(stream io.Reader) error {
	if _, err := io.Copy(io.Discard, stream); !errors.Is(err, gzip.ErrHeader) {
		return err
	}
	return nil
}

func walkZip(ctx context.Context, data *io.SectionReader, limits Limits, visit visitor) error {
	// The whole directory is read into memory, so its size is bounded before its members can be counted.
	bounded := &boundedReaderAt{data: data, left: int64(limits.Entries)*zipOverhead + 1<<20}
	archive, err := zip.NewReader(bounded, data.Size())
	if err != nil {
		return err
	}
	bounded.left = math.MaxInt64
	left := uint64(limits.Bytes)
	for _, member := range archive.File {
		if member.UncompressedSize64 > left {
			return ErrTooManyBytes
		}
		left -= member.UncompressedSize64
	}
	for _, member := range archive.File {
		if err := visitZipMember(ctx, member, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitZipMember(ctx context.Context, member *zip.File, visit visitor) error {
	const encrypted, madeOnUnix = 1, 3
	if !utf8.ValidString(member.Name) {
		return fmt.Errorf("the name %.200q is not UTF-8; pack the zip again with UTF-8 names", member.Name)
	}
	if member.Flags&encrypted != 0 {
		return fmt.Errorf("%.200q is encrypted", member.Name)
	}
	header := &tar.Header{Name: member.Name, Mode: int64(member.Mode().Perm()), Size: int64(member.UncompressedSize64), Typeflag: tar.TypeReg}
	if member.CreatorVersion>>8 != madeOnUnix {
		header.Name = strings.ReplaceAll(header.Name, `\`, "/")
	}
	if strings.HasSuffix(header.Name, "/") || member.Mode().IsDir() {
		return visit(&tar.Header{Name: header.Name, Typeflag: tar.TypeDir}, nil)
	}
	content, err := member.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	if member.Mode()&fs.ModeSymlink != 0 {
		target, err := io.ReadAll(io.LimitReader(content, MaxPath+1))
		if err != nil {
			return err
		}
		return visit(&tar.Header{Name: header.Name, Typeflag: tar.TypeSymlink, Linkname: string(target)}, nil)
	}
	return visit(header, &meter{ctx: ctx, stream: content, left: header.Size})
}

// meter ends a stream when it is too long or no longer wanted.
type meter struct {
	ctx    context.Context
	stream io.Reader
	left   int64
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.stream.Read(p)
	if m.left -= int64(n); m.left < 0 {
		return 0, ErrTooManyBytes
	}
	return n, err
}

type boundedReaderAt struct {
	data io.ReaderAt
	left int64
}

func (b *boundedReaderAt) ReadAt(p []byte, offset int64) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, ErrTooManyEntries
	}
	return b.data.ReadAt(p, offset)
}
