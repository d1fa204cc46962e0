package staging

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
	"github.com/sessionsandbox/sessionsandbox/internal/sandbox"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/archive"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/box"
	"github.com/sessionsandbox/sessionsandbox/internal/staging/source"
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
	// last is what the session's status says of it.
	last v1alpha1.EntryStatus
}

func (it *item) isTree() bool { return it.entry.Extract || source.IsFolder(&it.entry.Source) }

func (it *item) modes() box.Modes {
	modes := box.Modes{File: 0o444, Program: 0o555}
	if it.List == workspaceFiles {
		modes = box.Modes{File: 0o644, Program: 0o755}
	}
	if it.entry.Executable {
		modes.File = modes.Program
	}
	return modes
}

// pin identifies the declaration. An attachment's URL is no part of it, since signed ones are refreshed.
func (it *item) pin() string {
	entry := it.entry
	entry.Optional, entry.Path, entry.SHA256 = false, "", it.declaredDigest()
	if entry.Transfer == v1alpha1.TransferPush {
		entry.Transfer = ""
	}
	if it.List != attachments {
		entry.Path = it.path
	} else if entry.HTTP != nil {
		entry.HTTP = &v1alpha1.HTTPSource{}
	}
	return source.Fingerprint(it.List, entry)[:24]
}

func (it *item) declaredDigest() string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(it.entry.SHA256)), "sha256:")
}

// wanted is the content that a remote source must have, if the spec or a pin says.
func (it *item) wanted() content {
	if it.last.Pin == it.pin() && it.last.SHA256+it.last.Commit != "" {
		return content{digest: it.last.SHA256, commit: it.last.Commit}
	}
	return content{digest: it.declaredDigest()}
}

// pending is the status of an item that is not in the sandbox, or not in this form.
func (it *item) pending() v1alpha1.EntryStatus {
	return v1alpha1.EntryStatus{
		Name: it.Name, Path: it.path, State: v1alpha1.EntryPending, Pin: it.last.Pin, SHA256: it.last.SHA256, Commit: it.last.Commit,
	}
}

// Check refuses paths that are not allowed or that collide, with the problem PathNotAllowed.
func Check(session *v1alpha1.SessionSandbox, class *v1alpha1.SandboxClass) error {
	_, refused := plan(session, class)
	if len(refused) > 0 {
		return refused[0]
	}
	return nil
}

// Pending returns the report on a sandbox that has nothing yet.
func Pending(session *v1alpha1.SessionSandbox, class *v1alpha1.SandboxClass) v1alpha1.FilesStatus {
	items, _ := plan(session, class)
	return filesStatus(items, (*item).pending)
}

// References lists the ConfigMaps and Secrets that a spec's files are read from or with.
func References(spec *v1alpha1.SessionSandboxSpec) (configMaps, secrets []string) {
	secret := func(ref *v1alpha1.Reference) {
		if ref != nil {
			secrets = append(secrets, ref.Name)
		}
	}
	for _, it := range declared(spec) {
		switch from := it.entry.Source; {
		case from.ConfigMap != nil:
			configMaps = append(configMaps, from.ConfigMap.Name)
		case from.Secret != nil:
			secret(&from.Secret.Reference)
		case from.S3 != nil:
			secret(from.S3.SecretRef)
		case from.Git != nil:
			secret(from.Git.SecretRef)
		case from.HTTP != nil:
			if secret(from.HTTP.HeadersSecretRef); from.HTTP.URLSecretRef != nil {
				secret(&from.HTTP.URLSecretRef.Reference)
			}
		}
	}
	slices.Sort(configMaps)
	slices.Sort(secrets)
	return slices.Compact(configMaps), slices.Compact(secrets)
}

// declared returns the spec's entries, attachments first.
func declared(spec *v1alpha1.SessionSandboxSpec) []*item {
	items := make([]*item, 0, len(spec.Attachments)+len(spec.Inputs)+len(spec.WorkspaceFiles))
	for _, attachment := range spec.Attachments {
		entry := v1alpha1.Entry{Name: attachment.Name, Source: attachment.Source, Optional: true}
		items = append(items, &item{key: key{attachments, entry.Name}, entry: entry})
	}
	for _, entry := range spec.Inputs {
		items = append(items, &item{key: key{inputs, entry.Name}, entry: entry, path: place(sandbox.InputDir, entry)})
	}
	for _, entry := range spec.WorkspaceFiles {
		items = append(items, &item{key: key{workspaceFiles, entry.Name}, entry: entry, path: place(sandbox.WorkspaceDir, entry)})
	}
	return items
}

func place(root string, entry v1alpha1.Entry) string {
	return sandbox.Absolute(root, cmp.Or(entry.Path, entry.Name))
}

func attachmentsDir(class *v1alpha1.SandboxClass) string {
	return path.Clean(cmp.Or(class.Spec.Workspace.AttachmentsDir, sandbox.InputDir))
}

// refusal is an entry whose path is not allowed.
type refusal struct {
	item *item
	err  error
}

func (r refusal) Error() string { return fmt.Sprintf("%s: %v", r.item.key, r.err) }
func (r refusal) Unwrap() error { return r.err }

// plan gives every entry its path. Attachments that have one keep it; new ones give way to everything else.
func plan(session *v1alpha1.SessionSandbox, class *v1alpha1.SandboxClass) (items []*item, refused []refusal) {
	items = declared(&session.Spec)
	last := map[key]v1alpha1.EntryStatus{}
	files := &session.Status.FilesStatus
	for list, statuses := range map[list][]v1alpha1.EntryStatus{inputs: files.Inputs, attachments: files.Attachments, workspaceFiles: files.WorkspaceFiles} {
		for _, status := range statuses {
			last[key{list, status.Name}] = status
		}
	}
	root := attachmentsDir(class)
	taken, names := newLayout(root), namer{root: root, next: map[string]int{}}
	for i, it := range items {
		it.last = last[it.key]
		if it.List == attachments {
			if it.path = it.last.Path; !names.couldGive(&session.Spec.Attachments[i], it.path) || taken.claim(it) != nil {
				it.path = ""
			}
			continue
		}
		if err := checkPath(it); err != nil {
			refused = append(refused, refusal{it, err})
		} else if err := taken.claim(it); err != nil {
			refused = append(refused, refusal{it, err})
		}
	}
	for i, it := range items[:len(session.Spec.Attachments)] {
		if it.path == "" {
			it.path = names.give(&session.Spec.Attachments[i], taken)
			taken.mark(it)
		}
	}
	return items, refused
}

func checkPath(it *item) error {
	typed := cmp.Or(it.entry.Path, it.Name)
	switch {
	case it.List == inputs && !sandbox.Within(sandbox.InputDir, it.path):
		return notAllowed("path %.200q is outside %s; give a path relative to that", typed, sandbox.InputDir)
	case !sandbox.Within(sandbox.WorkspaceDir, it.path):
		return notAllowed("path %.200q is outside %s; give a path relative to that", typed, sandbox.WorkspaceDir)
	case strings.ContainsFunc(it.path, unicode.IsControl):
		return notAllowed("path %.200q holds a control character, such as a line break", typed)
	}
	return checkFile(it.List, it.path)
}

// checkFile holds the rules for every file, also one that an archive brings.
func checkFile(from list, file string) error {
	switch {
	case from == workspaceFiles && sandbox.Within(sandbox.InputDir, file):
		return notAllowed("%.200q is under %s, which is for inputs", file, sandbox.InputDir)
	case sandbox.Within(sandbox.StateDir, file):
		return notAllowed("%.200q is under %s, which is the operator's", file, sandbox.StateDir)
	}
	return archive.CheckName(file)
}

func notAllowed(format string, args ...any) error {
	return problem.New(v1alpha1.ReasonPathNotAllowed, format, args...)
}
