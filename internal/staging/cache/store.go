package cache

import (
	"container/list"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// store is the disk: files named <key>-<digest>, of which the least recently used go first.
type store struct {
	dir, scratch string
	capacity     int64

	mu    sync.Mutex
	used  int64
	blobs map[string]*blob
	idle  list.List
}

// blob is a file in the store. While it has holders it is open, and is not evicted.
type blob struct {
	key, digest, path string
	size              int64
	file              *os.File
	holders           int
	idle              *list.Element
	// check runs once for a file of an earlier process, which a power cut may have left short.
	check func() bool
}

func openStore(dir string, capacity int64) (*store, error) {
	s := &store{dir: filepath.Join(dir, "v1"), scratch: filepath.Join(dir, "v1", "tmp"), capacity: capacity, blobs: map[string]*blob{}}
	if err := errors.Join(os.RemoveAll(s.scratch), os.MkdirAll(s.scratch, 0o700)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for _, info := range files {
		b := &blob{path: filepath.Join(s.dir, info.Name()), size: info.Size()}
		b.key, b.digest, _ = strings.Cut(info.Name(), "-")
		b.check = sync.OnceValue(b.intact)
		s.blobs[b.key], b.idle = b, s.idle.PushBack(b)
		s.used += b.size
	}
	s.evict(0)
	return s, nil
}

func (b *blob) intact() bool {
	digest := sha256.New()
	_, err := io.Copy(digest, io.NewSectionReader(b.file, 0, b.size))
	return err == nil && hex.EncodeToString(digest.Sum(nil)) == b.digest
}

// get returns the blob under key, held, or nil.
func (s *store) get(key string) *blob {
	b := s.hold(key)
	if b == nil || b.check == nil || b.check() {
		return b
	}
	s.mu.Lock()
	if s.blobs[key] == b {
		delete(s.blobs, key)
	}
	s.mu.Unlock()
	s.release(b)
	return nil
}

func (s *store) hold(key string) *blob {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.blobs[key]
	if b == nil {
		return nil
	}
	if b.holders == 0 {
		s.idle.Remove(b.idle)
		var err error
		if b.file, err = os.Open(b.path); err != nil {
			s.remove(b)
			return nil
		}
	}
	b.holders++
	return b
}

// create returns an empty blob, held. It is removed on release unless it was kept.
func (s *store) create() (*blob, error) {
	file, err := os.CreateTemp(s.scratch, "")
	if err != nil {
		return nil, diskTrouble(err)
	}
	return &blob{path: file.Name(), file: file, holders: 1}, nil
}

// grow makes room for b to reach size. Small blobs may overdraw, so that large ones cannot keep them out.
func (s *store) grow(b *blob, size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if size <= b.size {
		return nil
	}
	if size > s.capacity && size > Small {
		return problem.New(v1alpha1.ReasonDiskFull, "it is larger than the operator's cache of %d MiB; enlarge the cache or use transfer: Pull", s.capacity>>20)
	}
	if !s.evict(size-b.size) && size > Small {
		return problem.New(v1alpha1.ReasonDiskFull, "other transfers fill the operator's cache of %d MiB; it will be tried again", s.capacity>>20)
	}
	s.used += size - b.size
	b.size = size
	return nil
}

// keep lets a finished blob be found. If that fails it still serves its holders.
func (s *store) keep(b *blob, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := filepath.Join(s.dir, key+"-"+b.digest)
	if s.blobs[key] == nil && os.Rename(b.path, kept) == nil {
		b.key, b.path, s.blobs[key] = key, kept, b
	}
}

func (s *store) release(b *blob) {
	if b == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if b.holders--; b.holders > 0 {
		return
	}
	_ = b.file.Close()
	if s.blobs[b.key] != b {
		s.remove(b)
		return
	}
	b.idle = s.idle.PushBack(b)
	s.evict(0)
}

// evict reports whether it could make room for that many more bytes.
func (s *store) evict(room int64) bool {
	for s.used+room > s.capacity && s.idle.Len() > 0 {
		s.remove(s.idle.Remove(s.idle.Front()).(*blob))
	}
	return s.used+room <= s.capacity
}

func (s *store) remove(b *blob) {
	if s.blobs[b.key] == b {
		delete(s.blobs, b.key)
	}
	s.used -= b.size
	_ = os.Remove(b.path)
}

// diskTrouble leaves out the file's random name, which would make each attempt's message a new one.
func diskTrouble(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return problem.New(v1alpha1.ReasonDiskFull, "the operator cannot write to its cache: %w; give --cache-dir more room", err)
}
