package staging

import (
	"fmt"
	"path"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/fingerprint"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/remote"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/source"
	"github.com/sessionsandbox/sessionsandbox/internal/text"
	"github.com/sessionsandbox/sessionsandbox/internal/workspace"
)

// list names one of the spec's three lists.
type list string

const (
	inputs         list = "inputs"
	attachments    list = "attachments"
	workspaceFiles list = "workspaceFiles"
)

// key identifies an entry.
type key struct {
	List list   `json:"list"`
	Name string `json:"name"`
}

func (k key) String() string {
	noun := map[list]string{inputs: "input", attachments: "attachment", workspaceFiles: "workspace file"}[k.List]
	return fmt.Sprintf("%s %q", noun, k.Name)
}

// item is an entry of any list, with its place in the sandbox.
type item struct {
	key
	entry v1alpha1.Entry
	path  string
	// inHome is the path as it was declared, if that begins with the user's home.
	inHome string
	// upload is nil unless a client sends the bytes into the sandbox.
	upload *v1alpha1.Upload
	// last is the entry's status from the previous staging.
	last v1alpha1.EntryStatus
}

// isLocal is true for an entry whose bytes are in the cluster, and are read at every staging.
func (it *item) isLocal() bool { return it.upload == nil && !source.IsRemote(&it.entry.Source) }

func (it *item) isTree() bool { return it.entry.Extract || source.IsFolder(&it.entry.Source) }

// hasSecretNames is true for an archive from a Secret, whose names may be as secret as its files.
func (it *item) hasSecretNames() bool {
	return it.entry.Extract && it.entry.Secret != nil && it.entry.Secret.Key != ""
}

func (it *item) modes() remote.Modes {
	modes := remote.Modes{File: 0o444, Program: 0o555}
	if it.List == workspaceFiles {
		modes = remote.Modes{File: 0o644, Program: 0o755}
	}
	if it.inHome != "" && it.entry.Secret != nil { // Programs such as ssh refuse a key that others may read.
		modes = remote.Modes{File: 0o600, Program: 0o700}
	}
	if it.entry.Executable {
		modes.File = modes.Program
	}
	return modes
}

// pin identifies the declaration. It leaves out an attachment's URL, because signed URLs are renewed.
func (it *item) pin() string {
	if it.skipsDots() || it.entry.StripComponents == 0 {
		return it.pinIn(string(it.List))
	}
	return it.pinIn(string(it.List) + " stripped as by tar")
}

// skipsDots is true for an entry that was pinned when stripComponents did not count "./". Its files stay where they are.
func (it *item) skipsDots() bool {
	return it.entry.StripComponents > 0 && it.last.Pin == it.pinIn(string(it.List))
}

func (it *item) pinIn(scope string) string {
	entry := it.entry
	entry.Optional, entry.Path, entry.SHA256 = false, "", it.declaredDigest()
	if entry.Transfer == v1alpha1.TransferPush {
		entry.Transfer = ""
	}
	switch {
	case it.inHome != "": // Homes differ between sandboxes.
		entry.Path = path.Join(workspace.Dir, it.inHome)
	case it.List != attachments:
		entry.Path = it.path
	case entry.HTTP != nil:
		entry.HTTP = &v1alpha1.HTTPSource{}
	}
	return fingerprint.Pin(scope, entry)
}

// origin identifies the address that an attachment's pin leaves out. It is empty for other entries.
func (it *item) origin() string {
	from := it.entry.HTTP
	switch {
	case it.List != attachments || from == nil || it.entry.SHA256 != "":
		return ""
	case from.URLSecretRef != nil:
		return fingerprint.Of(12, from.URLSecretRef.Name, from.URLSecretRef.Key)
	}
	return fingerprint.Of(12, from.URL)
}

// hasMoved is true for a pinned attachment with another address, which may lead to other content.
func (it *item) hasMoved() bool {
	return it.last.Origin != "" && it.last.Origin != it.origin() && it.last.Pin == it.pin()
}

// isStaged reports whether status says that the entry is in the sandbox as it is declared now.
func (it *item) isStaged() bool {
	return it.last.State == v1alpha1.EntryStaged && it.last.Pin == it.pin() && !it.hasMoved()
}

func (it *item) declaredDigest() string { return text.Digest(it.entry.SHA256) }

// wanted returns the content that the spec or a pin requires of a remote source. It is empty if any content will do.
func (it *item) wanted() content {
	if it.last.Pin == it.pin() && it.last.SHA256+it.last.Commit != "" {
		return content{digest: it.last.SHA256, commit: it.last.Commit}
	}
	return content{digest: it.declaredDigest()}
}

// pending is the status of an item that is missing from the sandbox, or outdated there.
func (it *item) pending() v1alpha1.EntryStatus {
	return v1alpha1.EntryStatus{
		Name: it.Name, Path: it.shownPath(), State: v1alpha1.EntryPending, Pin: it.last.Pin, SHA256: it.last.SHA256, Commit: it.last.Commit, Origin: it.last.Origin,
	}
}

// shownPath is the path for status. It is as declared until the sandbox has said where the home is.
func (it *item) shownPath() string {
	if it.inHome != "" && workspace.Within(unknownHome, it.path) {
		return it.inHome
	}
	return it.path
}
