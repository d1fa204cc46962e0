package source

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/archive"
)

const (
	lfsSignature  = "version https://git-lfs.github.com/spec/"
	maxLFSPointer = 1024
)

func (g *gitSource) subPath() string {
	return strings.Trim(path.Clean("/"+g.spec.SubPath), "/")
}

// checkOut writes a commit's files as a tar, and returns the commit's full ID.
func (g *gitSource) checkOut(ctx context.Context, repo *repository, at revision, to io.Writer) (string, error) {
	commit, err := repo.commit(at.commit)
	if err != nil {
		return "", err
	}
	tree, err := commit.Tree()
	if err != nil {
		return "", err
	}
	if sub := g.subPath(); sub != "" {
		if tree, err = tree.Tree(sub); err != nil {
			return "", problem.New(v1alpha1.ReasonSourceNotFound, "commit %s has no directory %q", commit.Hash, sub)
		}
	}
	c := &checkout{repo: repo, folder: tar.NewWriter(to), left: repo.limits, keepGitDir: g.spec.KeepGitDir, reader: bufio.NewReader(nil)}
	if err := c.addTree(ctx, "", tree); err != nil {
		return "", err
	}
	if c.keepGitDir {
		if err := c.addGitDir(redact(g.address), commit.Hash, at.branch); err != nil {
			return "", err
		}
	}
	return commit.Hash.String(), c.close()
}

type checkout struct {
	repo       *repository
	folder     *tar.Writer
	reader     *bufio.Reader
	left       archive.Limits
	keepGitDir bool

	index                []*index.Entry
	submodules, pointers []string
}

func (c *checkout) addTree(ctx context.Context, dir string, tree *object.Tree) error {
	for _, entry := range tree.Entries {
		name := dir + entry.Name
		if c.left.Entries--; c.left.Entries < 0 {
			return archive.ErrTooManyEntries
		}
		if strings.EqualFold(entry.Name, ".git") || strings.Contains(entry.Name, "/") || path.Clean("/"+name) != "/"+name || len(name) > archive.MaxPath {
			return problem.New(v1alpha1.ReasonInvalidArchive, "the commit has the path %.200q, which git does not allow", name)
		}
		if err := c.add(ctx, name, entry); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (c *checkout) add(ctx context.Context, name string, entry object.TreeEntry) error {
	if entry.Mode == filemode.Dir {
		tree, err := object.GetTree(c.repo.storage, entry.Hash)
		if err != nil {
			return err
		}
		return c.addTree(ctx, name+"/", tree)
	}
	if c.keepGitDir {
		c.index = append(c.index, &index.Entry{Name: name, Hash: entry.Hash, Mode: entry.Mode})
	}
	if entry.Mode == filemode.Submodule {
		c.submodules = append(c.submodules, name)
		return c.folder.WriteHeader(dirHeader(name))
	}
	blob, err := object.GetBlob(c.repo.storage, entry.Hash)
	if err != nil {
		return err
	}
	if c.left.Bytes -= blob.Size; c.left.Bytes < 0 {
		return archive.ErrTooManyBytes
	}
	content, err := blob.Reader()
	if err != nil {
		return err
	}
	defer content.Close()
	c.reader.Reset(content)
	head, _ := c.reader.Peek(archive.MaxPath + 1) // The copy below meets the same error.
	header := fileHeader(name, blob.Size)
	switch {
	case entry.Mode == filemode.Symlink:
		return c.folder.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: string(head), Format: tar.FormatGNU})
	case blob.Size < maxLFSPointer && bytes.HasPrefix(head, []byte(lfsSignature)):
		// In a work tree the pointer stays, or git would take the file for deleted.
		if c.pointers = append(c.pointers, name); !c.keepGitDir {
			return nil
		}
	case entry.Mode == filemode.Executable:
		header.Mode = 0o755
	}
	if err := c.folder.WriteHeader(header); err != nil {
		return err
	}
	_, err = c.reader.WriteTo(c.folder)
	return err
}

// addGitDir adds what a shallow clone of the commit would have.
func (c *checkout) addGitDir(origin string, commit plumbing.Hash, branch plumbing.ReferenceName) error {
	settings := config.NewConfig()
	settings.Remotes["origin"] = &config.RemoteConfig{Name: "origin", URLs: []string{origin}}
	refs := []*plumbing.Reference{plumbing.NewHashReference(plumbing.HEAD, commit)}
	if branch.IsBranch() && branch.Validate() == nil {
		settings.Branches[branch.Short()] = &config.Branch{Name: branch.Short(), Remote: "origin", Merge: branch}
		refs = []*plumbing.Reference{
			plumbing.NewSymbolicReference(plumbing.HEAD, branch),
			plumbing.NewHashReference(branch, commit),
			plumbing.NewHashReference(plumbing.NewRemoteReferenceName("origin", branch.Short()), commit),
		}
	}
	storage := c.repo.storage
	steps := []error{
		storage.Init(), storage.SetConfig(settings), storage.SetShallow([]plumbing.Hash{commit}),
		storage.SetIndex(&index.Index{Version: 2, Entries: c.index}),
	}
	for _, ref := range refs {
		steps = append(steps, storage.SetReference(ref))
	}
	if err := cmp.Or(steps...); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(c.repo.dir), ".", c.addFromDisk)
}

func (c *checkout) addFromDisk(name string, entry fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	if entry.IsDir() {
		return c.folder.WriteHeader(dirHeader(path.Join(".git", name)))
	}
	file, err := os.OpenInRoot(c.repo.dir, name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := c.folder.WriteHeader(fileHeader(path.Join(".git", name), info.Size())); err != nil {
		return err
	}
	_, err = io.Copy(c.folder, file)
	return err
}

func (c *checkout) close() error {
	var notes []string
	if len(c.submodules) > 0 {
		notes = append(notes, "submodules are not fetched: "+archive.Some(c.submodules))
	}
	if len(c.pointers) > 0 {
		notes = append(notes, "Git LFS content is not fetched: "+archive.Some(c.pointers))
	}
	if len(notes) > 0 {
		records := map[string]string{archive.NoteRecord: strings.Join(notes, "; ")}
		if err := c.folder.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: records}); err != nil {
			return err
		}
	}
	return c.folder.Close()
}
