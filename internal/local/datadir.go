package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"

	"github.com/sessionsandbox/sessionsandbox/internal/agent"
)

// A sandbox's directory is named so that nothing else in the data directory can be taken for one. The
// number is the version of its layout.
const dirPrefix = "sandbox-local-v1-"

var sandboxDir = regexp.MustCompile(`^` + dirPrefix + `i[a-z0-9]{20}$`)

// dataDir is the locked directory that holds one directory per sandbox.
type dataDir struct {
	path      string
	handle    *os.File
	fd        int
	temporary bool
	close     func() error
}

func openDataDir(path string) (*dataDir, error) {
	d := &dataDir{temporary: path == ""}
	d.close = sync.OnceValue(d.release)
	if err := d.open(path); err != nil {
		_ = d.handle.Close()
		return nil, fmt.Errorf("data directory %q: %w", path, err)
	}
	return d, nil
}

func (d *dataDir) open(path string) (err error) {
	if d.temporary {
		path, err = os.MkdirTemp("", "sandbox-local-")
	} else {
		err = os.MkdirAll(path, 0o700)
	}
	if err != nil {
		return err
	}
	if d.handle, err = os.Open(path); err != nil {
		return err
	}
	d.fd = int(d.handle.Fd())
	if d.path, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", d.fd)); err != nil {
		return err
	}
	for _, shared := range hostDirs {
		if strings.HasPrefix(d.path+"/", shared+"/") {
			return fmt.Errorf("every sandbox can read %s; choose a directory outside it", shared)
		}
	}
	if err := syscall.Flock(d.fd, syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return fmt.Errorf("another sandbox-local uses it; stop that one or choose another directory: %w", err)
	}
	return d.sweep()
}

// sweep removes the sandboxes' directories, and nothing else.
func (d *dataDir) sweep() error {
	entries, err := os.ReadDir(d.path)
	for _, entry := range entries {
		if entry.IsDir() && sandboxDir.MatchString(entry.Name()) {
			err = errors.Join(err, agent.RemoveTree(filepath.Join(d.path, entry.Name())))
		}
	}
	return err
}

func (d *dataDir) release() error {
	// Closing alone would leave the lock with a child that has forked but not yet started.
	err := errors.Join(d.sweep(), syscall.Flock(d.fd, syscall.LOCK_UN), d.handle.Close())
	if d.temporary {
		err = errors.Join(err, os.Remove(d.path))
	}
	return err
}

func (d *dataDir) dirOf(id string) string { return filepath.Join(d.path, dirPrefix+id) }

// socketOf names a sandbox's socket through the open directory, as its real path may be too long.
func (d *dataDir) socketOf(id string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s%s/agent.sock", d.fd, dirPrefix, id)
}
