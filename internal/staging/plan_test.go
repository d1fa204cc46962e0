package staging_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/staging"
)

func sessionOf(inputs, workspaceFiles []v1alpha1.Entry) *v1alpha1.SessionSandbox {
	return &v1alpha1.SessionSandbox{Spec: v1alpha1.SessionSandboxSpec{Inputs: inputs, WorkspaceFiles: workspaceFiles}}
}

func at(paths ...string) []v1alpha1.Entry {
	var all []v1alpha1.Entry
	for i, path := range paths {
		entry := text(fmt.Sprint("e", i), "")
		entry.Path = path
		all = append(all, entry)
	}
	return all
}

var _ = Describe("Paths", func() {
	It("mean the same however they are typed", func() {
		for _, typed := range []string{"a/b.txt", "./a/b.txt", "a//b.txt", "a/b.txt/", "/workspace/input/a/b.txt"} {
			session := sessionOf(at(typed), nil)
			Expect(staging.Check(session, newClass())).To(Succeed())
			Expect(staging.Pending(session, newClass()).Inputs[0].Path).To(Equal("/workspace/input/a/b.txt"))
		}
	})

	DescribeTable("are refused, naming the entry", func(inputs, workspaceFiles []v1alpha1.Entry, words ...string) {
		Expect(staging.Check(sessionOf(inputs, workspaceFiles), newClass())).To(failWith(v1alpha1.ReasonPathNotAllowed, words...))
	},
		Entry("above the root", at("../x"), nil, `input "e0"`),
		Entry("elsewhere", nil, at("/etc/x"), `workspace file "e0"`),
		Entry("beside the root", at("/workspace/inputs/x"), nil, "outside"),
		Entry("among the inputs", nil, at("input/x"), "for inputs"),
		Entry("among the operator's files", nil, at(".sandbox/manifest.json"), "operator's"),
		Entry("in place of a folder", nil, at("output"), "is a directory"),
		Entry("twice", at("a", "./a"), nil, `input "e1"`, `input "e0"`),
		Entry("as a file and then a directory", at("a", "a/b/c"), nil, `input "e1"`, `input "e0"`),
		Entry("as a directory and then a file", at("a/b/c", "a"), nil, `input "e1"`, `input "e0"`),
		Entry("with a line break", at("a\n"), nil, "line break"),
		Entry("with a long name", at(strings.Repeat("n", 256)), nil, "255"),
		Entry("that are too long", at(strings.Repeat("n/", 2045)), nil, "4096"),
	)

	It("are accepted exactly if they stay under the root and apart", func() {
		part := rapid.SampledFrom([]string{"a", "b", ".", "..", "", "workspace", "input"})
		typed := rapid.Map(rapid.SliceOfN(part, 1, 5), func(parts []string) string { return strings.Join(parts, "/") })
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			session := sessionOf(at(rapid.SliceOfN(typed, 1, 3).Draw(t, "paths")...), nil)
			sound, statuses := true, staging.Pending(session, newClass()).Inputs
			for i, a := range statuses {
				sound = sound && a.Path == path.Clean(a.Path) && strings.HasPrefix(a.Path, "/workspace/input/")
				for j, b := range statuses {
					sound = sound && (i == j || !strings.HasPrefix(a.Path+"/", b.Path+"/"))
				}
			}
			NewWithT(t).Expect(staging.Check(session, newClass()) == nil).To(Equal(sound))
		})
	})
})

var _ = Describe("Attachments' names", func() {
	named := func(session *v1alpha1.SessionSandbox, fileNames ...string) (paths []string) {
		for _, fileName := range fileNames {
			session.Spec.Attachments = append(session.Spec.Attachments, attach(fmt.Sprint(len(session.Spec.Attachments)), fileName, text("", "")))
		}
		session.Status.FilesStatus = staging.Pending(session, newClass())
		for _, status := range session.Status.Attachments {
			paths = append(paths, strings.TrimPrefix(status.Path, "/workspace/input/"))
		}
		return paths
	}

	It("change only where they must", func() {
		Expect(named(sessionOf(nil, nil), "报告 (终稿) 📎.txt", "a.txt", "a.txt", "../../x", "..", "a\nb", strings.Repeat("报", 100)+".pdf")).To(Equal([]string{
			"m1/报告 (终稿) 📎.txt", "m1/a.txt", "m1/a (2).txt", "m1/.._.._x", "m1/file", "m1/a_b", "m1/" + strings.Repeat("报", 83) + ".pdf",
		}))
	})

	It("give way to an input, but not to one that comes later", func() {
		Expect(named(sessionOf(at("m1/a"), nil), "a")).To(ConsistOf("m1/a (2)"))
		Expect(named(sessionOf(at("m1"), nil), "a")).To(ConsistOf("m1 (2)/a"))
		session := sessionOf(nil, nil)
		named(session, "a")
		session.Spec.Inputs = at("m1/a")
		Expect(staging.Check(session, newClass())).To(failWith(v1alpha1.ReasonPathNotAllowed, `input "e0"`, `attachment "0"`))
	})

	It("are safe, unique and stay put as others come and go", func() {
		name := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"a", "a.b", "a (2)", "a (2).b", "..", ".a", "a/b", strings.Repeat("é", 200), "a." + strings.Repeat("b", 20)}))
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			g, session, given := NewWithT(t), sessionOf(nil, nil), map[string]string{}
			for step := range 12 {
				list := &session.Spec.Attachments
				if i := rapid.IntRange(0, len(*list)).Draw(t, "place"); i < len(*list) && rapid.Bool().Draw(t, "remove") {
					*list = slices.Delete(*list, i, i+1)
				} else {
					added := attach(fmt.Sprint(step), name.Draw(t, "name"), text("", ""))
					added.MessageID = rapid.SampledFrom([]string{"m", "../m", "m"}).Draw(t, "message")
					*list = slices.Insert(*list, i, added)
				}
				g.Expect(staging.Check(session, newClass())).To(Succeed())
				session.Status.FilesStatus = staging.Pending(session, newClass())
				seen := map[string]bool{}
				for _, status := range session.Status.Attachments {
					g.Expect(path.Dir(path.Dir(status.Path))).To(Equal("/workspace/input"))
					g.Expect(utf8.ValidString(status.Path) && len(path.Base(status.Path)) <= 255 && !strings.ContainsFunc(status.Path, unicode.IsControl)).To(BeTrue())
					g.Expect(seen).NotTo(HaveKey(status.Path))
					g.Expect(given[status.Name]).To(BeElementOf("", status.Path))
					seen[status.Path], given[status.Name] = true, status.Path
				}
			}
		})
	})
})

var _ = It("References lists each object once", func() {
	ref := func(name string) *v1alpha1.Reference { return &v1alpha1.Reference{Name: name} }
	spec := &v1alpha1.SessionSandboxSpec{
		Inputs: entries(v1alpha1.Entry{Source: v1alpha1.Source{ConfigMap: object("map", "")}}, v1alpha1.Entry{Source: v1alpha1.Source{Secret: object("git", "")}}),
		WorkspaceFiles: entries(v1alpha1.Entry{Source: v1alpha1.Source{Git: &v1alpha1.GitSource{SecretRef: ref("git")}}},
			v1alpha1.Entry{Source: v1alpha1.Source{S3: &v1alpha1.S3Source{S3Bucket: v1alpha1.S3Bucket{SecretRef: ref("s3")}}}}),
		Attachments: []v1alpha1.Attachment{{Source: v1alpha1.Source{HTTP: &v1alpha1.HTTPSource{
			HeadersSecretRef: ref("headers"), URLSecretRef: &v1alpha1.KeyReference{Reference: *ref("url")},
		}}}},
	}
	configMaps, secrets := staging.References(spec)
	Expect(configMaps).To(Equal([]string{"map"}))
	Expect(secrets).To(Equal([]string{"git", "headers", "s3", "url"}))
})
