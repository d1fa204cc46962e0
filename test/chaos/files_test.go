//go:build chaos

package chaos

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

// compareFiles reads a sandbox's disk, and says how it differs from the spec and from the work that was saved.
// Once things have settled, nothing else may be among the inputs.
func (c *checker) compareFiles(session *v1alpha1.SessionSandbox, settled bool) (flaws []string) {
	wanted := map[string][]byte{}
	for root, entries := range map[string][]v1alpha1.Entry{"workspace/input": session.Spec.Inputs, "workspace": session.Spec.WorkspaceFiles} {
		for _, entry := range entries {
			if entry.Text != nil {
				wanted[path.Join(root, entry.Path)] = []byte(*entry.Text)
			} else {
				wanted[path.Join(root, entry.Path)] = served(entry.HTTP.URL)
			}
		}
	}
	c.mu.Lock()
	c.readings++
	for name := range c.saved[session.UID] {
		wanted["workspace/work/"+name] = []byte(name)
	}
	c.mu.Unlock()

	disk := os.DirFS(c.diskOf(sandboxOf(session)))
	for name, content := range wanted {
		if found, err := fs.ReadFile(disk, name); err != nil {
			flaws = append(flaws, err.Error())
		} else if !bytes.Equal(found, content) {
			flaws = append(flaws, fmt.Sprintf("/%s has other bytes (%d of them)", name, len(found)))
		}
	}
	if settled {
		_ = fs.WalkDir(disk, "workspace/input", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && wanted[name] == nil { // a directory that cannot be read has been reported
				flaws = append(flaws, "/"+name+" is not in the spec")
			}
			return nil
		})
	}
	return flaws
}

// readCheckpoint notes the work in a checkpoint that status has announced. From now on, the session must have it.
func (c *checker) readCheckpoint(session types.UID, key string) {
	object, err := c.s3.Client.GetObject(ctx, c.bucket, key, minio.GetObjectOptions{})
	Expect(err).NotTo(HaveOccurred())
	defer object.Close()
	unpacked, err := gzip.NewReader(object)
	Expect(err).NotTo(HaveOccurred(), "checkpoint %s", key)
	archive := tar.NewReader(unpacked)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.saved[session] == nil {
		c.saved[session] = map[string]bool{}
	}
	for header, err := archive.Next(); err != io.EOF; header, err = archive.Next() {
		Expect(err).NotTo(HaveOccurred(), "checkpoint %s", key)
		if name, ok := strings.CutPrefix(header.Name, "workspace/work/"); ok && name != "" {
			c.saved[session][name] = true
		}
	}
}
