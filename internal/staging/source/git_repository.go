package source

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	gitcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/archive"
)

// maxInMemory bounds the objects that go-git cannot stream: trees, commits, and those sent as a delta.
const maxInMemory = 128 << 20

// repository is one fetched pack in a temporary directory.
type repository struct {
	dir     string
	limits  archive.Limits
	storage *filesystem.Storage
}

func newRepository(dir string, limits archive.Limits) *repository {
	options := filesystem.Options{KeepDescriptors: true, ExclusiveAccess: true, LargeObjectThreshold: 1 << 20}
	storage := filesystem.NewStorageWithOptions(osfs.New(dir), gitcache.NewObjectLRU(8*gitcache.MiByte), options)
	return &repository{dir: dir, limits: limits, storage: storage}
}

func (r *repository) receive(ctx context.Context, pack io.Reader) error {
	file, err := os.Create(filepath.Join(r.dir, "incoming"))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	size, err := io.Copy(file, io.LimitReader(pack, r.limits.Packed()+1))
	if err != nil {
		return unavailable(err)
	}
	if size > r.limits.Packed() {
		return archive.ErrTooManyBytes
	}
	if err := r.weigh(ctx, io.NewSectionReader(file, 0, size)); err != nil {
		return unavailable(err)
	}
	return problem.Or(v1alpha1.ReasonSourceUnavailable, packfile.WritePackfileToObjectStorage(r.storage, io.NewSectionReader(file, 0, size)))
}

// weigh adds up what a pack unpacks to, before go-git takes its word for it.
func (r *repository) weigh(ctx context.Context, pack io.Reader) error {
	scanner := packfile.NewScanner(pack)
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	if int(count) > 2*r.limits.Entries+64 {
		return archive.ErrTooManyEntries
	}
	left := uint64(r.limits.Packed())
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		size := uint64(header.Length)
		if size > left {
			return archive.ErrTooManyBytes
		}
		var head firstBytes
		if _, _, err := scanner.NextObject(&head); err != nil {
			return err
		}
		if header.Type.IsDelta() { // It begins with the sizes of its base and of its result.
			base, width := binary.Uvarint(head)
			result, _ := binary.Uvarint(head[max(width, 0):])
			size = max(size, result)
			if base > maxInMemory {
				size = base
			}
		}
		if size > maxInMemory && header.Type != plumbing.BlobObject {
			return problem.New(v1alpha1.ReasonInputTooLarge, "it has a tree or delta of over %d MiB; stage it as an archive", maxInMemory>>20)
		}
		if size > left {
			return archive.ErrTooManyBytes
		}
		if left -= size; ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

type firstBytes []byte

func (f *firstBytes) Write(p []byte) (int, error) {
	*f = append(*f, p[:min(len(p), 2*binary.MaxVarintLen64-len(*f))]...)
	return len(p), nil
}

// commit finds the one commit whose ID starts with prefix.
func (r *repository) commit(prefix string) (*object.Commit, error) {
	whole, err := hex.DecodeString(prefix[:len(prefix)&^1])
	if err != nil {
		return nil, err
	}
	candidates, err := r.storage.HashesWithPrefix(whole)
	if err != nil {
		return nil, err
	}
	var found *object.Commit
	for _, candidate := range candidates {
		commit, err := object.GetCommit(r.storage, candidate)
		if err != nil || !strings.HasPrefix(candidate.String(), prefix) {
			continue
		}
		if found != nil && found.Hash != commit.Hash {
			return nil, problem.New(v1alpha1.ReasonSourceNotFound, "several commits begin with %s; give more digits", prefix)
		}
		found = commit
	}
	if found == nil {
		return nil, problem.New(v1alpha1.ReasonSourceNotFound, "there is no commit %s", prefix)
	}
	return found, nil
}
