package checkpoint_test

import (
	"context"
	"strings"
	"unsafe"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/checkpoint"
)

var _ = onBoth("Saving", func(where place) {
	It("takes the four roots, less the operator's files, the cache, git's locks and what is excluded", func() {
		request.Session.Spec.Checkpoint.Exclude = []string{"node_modules/", "*.png", "app/[id]", "/build", "~/.npm"}
		sh(`mkdir -p .sandbox/x app/node_modules/x 'app/[id]' app/build app/.git/refs build input/node_modules /user/uploads/m1 /user/skills ~/.cache ~/.npm
			touch app/a.png app/.git/index.lock app/.git/refs/main.lock app/Cargo.lock input/notes /user/uploads/m1/a.png /user/skills/s ~/.cache/a ~/.gitconfig /tmp/a
			mkfifo pipe`)
		save()
		Expect(names()).To(HaveExactElements("user/uploads/m1/", "user/uploads/m1/a.png", "home/user/.gitconfig", "user/skills/s",
			"workspace/app/", "workspace/app/.git/", "workspace/app/.git/refs/", "workspace/app/Cargo.lock", "workspace/app/build/", "workspace/input/notes"))
	})

	It("never excludes an attachment, also where inputs share its folder", func() {
		request.Class.Spec.Workspace.AttachmentsDir = "/workspace/input"
		request.Session.Spec.Checkpoint.Exclude = []string{"input", "*.png"}
		request.Session.Status.Attachments = []v1alpha1.EntryStatus{{Name: "a", Path: "/workspace/input/m1/a.png"}}
		sh("mkdir input/m1 input/data; touch input/m1/a.png input/m1/b input/data/c")
		save()
		Expect(names()).To(HaveExactElements("workspace/input/m1/", "workspace/input/m1/a.png"))
	})

	It("notices each kind of change at once", func() {
		keys := []string{save()}
		for _, change := range []string{
			"echo 1 > a", "touch -r a /tmp/time; echo 2 > a; touch -r /tmp/time a", "chmod +x a", "mv a b", "ln -s b c", "ln -sf a c",
			"mkdir d", "chmod 700 d", "ln b e", "mkdir /user /user/skills; touch /user/skills/f", "rm -r ./*",
		} {
			sh(change)
			Expect(keys).NotTo(ContainElement(save()), change)
			keys = append(keys, request.Session.Status.LastCheckpoint.Key)
		}
		Expect(trySave()).To(HaveField("Changed", false))
		request.Steps = []checkpoint.Step{{Name: "new"}}
		Expect(trySave()).To(HaveField("Changed", true))
	})

	It("reads nothing of unchanged work, also when the operator has restarted", func() {
		sh("mkdir d; echo 1 > d/a; ln -s a d/b")
		key, reads := save(), watchReads()
		sh("touch d/temporary; rm d/temporary")
		request.Memo = &checkpoint.Memo{}
		Expect(trySave()).To(And(HaveField("Changed", false), HaveField("Checkpoint.Key", key)))
		Expect(reads()).To(BeEmpty())
	})

	It("is one script in a small step, and no call to the destination, while nothing changes", func() {
		Expect(int(unsafe.Sizeof(checkpoint.Memo{}))).To(BeNumerically("<", 200))
		sh("echo 1 > a; touch closed; chmod 0 closed")
		first, omitted := trySave()
		calls := watchSandbox()
		request.Store, request.Objects = nil, nil // A call would panic.
		for range 2 {
			result, err := trySave()
			Expect(result).To(Equal(checkpoint.Result{Checkpoint: first.Checkpoint}))
			Expect(err).To(MatchError(omitted.Error()))
			Expect(calls.reset()).To(Equal(1))
		}
		weights, _ := inJob(saveJob)
		Expect(weights).To(HaveExactElements(BeNumerically("<=", 1<<20)))
	})

	It("names what the user may not read, saves the rest, and does not upload that again", func() {
		sh("mkdir locked; echo 1 > a; touch closed locked/b; ln closed twin; chmod 0 closed locked")
		request.Final = true
		reads := watchReads()
		first, err := trySave()
		Expect(err).To(failWith(saveFailed, `"/workspace/closed" (3 in all), which the sandbox's user may not read`))
		Expect(names()).To(ConsistOf("workspace/a", "workspace/locked/"))
		Expect(reads()).To(ContainElement("workspace/a"))

		request.Memo = &checkpoint.Memo{}
		again, errAgain := trySave()
		Expect(again).To(Equal(checkpoint.Result{Checkpoint: first.Checkpoint}))
		Expect(errAgain).To(MatchError(err.Error()))
		Expect(reads()).NotTo(ContainElement("workspace/a"))
	})

	DescribeTable("drops the offender and saves the rest", func(script, message, dropped string) {
		sh("mkdir -p repo/src zz; echo 1 > a; echo 2 > repo/src/b; echo 3 > zz/c; "+script, strings.Repeat("n", 200))
		Expect(saveError()).To(failWith(saveFailed, message))
		Expect(names()).To(And(ContainElements("workspace/a", "workspace/repo/src/b", "workspace/zz/c"), Not(ContainElement(HavePrefix(dropped)))))
		replace()
		restore()
		Expect(sh("cat a repo/src/b zz/c")).To(Equal("1\n2\n3\n"))
	},
		Entry("of a huge sparse file", "truncate -s 1024G sparse; ln sparse spare",
			`"/workspace/spare" (2 in all), with which the work is over the limit of 64Mi; raise the class's limits.workspaceBytes`, "workspace/spar"),
		Entry("of a folder with too many entries", "for d in $(seq 11); do mkdir -p repo/node_modules/$d; (cd repo/node_modules/$d; seq 100 | xargs touch); done",
			`"/workspace/repo/node_modules", with which the work is over the limit of 1000 entries`, "workspace/repo/node_modules/1"),
		Entry("of too many files beside a folder", "cd repo; seq 1100 | xargs touch", `some of the files in "/workspace/repo"`, "nothing"),
		Entry("of a path that Linux does not take", `for i in $(seq 22); do mkdir "$1"; cd -P "$1"; done; touch f`, "longer than the 4096 bytes",
			"workspace"+strings.Repeat("/"+strings.Repeat("n", 200), 21)),
	)

	DescribeTable("works when the operator's folder", func(script string) {
		sh("echo 1 > a; rm -rf .sandbox; " + script)
		key := save()
		Expect(names()).To(ConsistOf("workspace/a"))
		request.Memo = &checkpoint.Memo{}
		Expect(save()).To(Equal(key))
	},
		Entry("is a file", "echo x > .sandbox"),
		Entry("is closed, and has pipes in it", "mkdir .sandbox; mkfifo .sandbox/manifest.json .sandbox/checkpoint.v1.json; chmod 500 .sandbox"),
	)

	It("leaves out files from Secrets and their other names, also one that lands during the listing", func() {
		secret := func(key string) v1alpha1.Source {
			return v1alpha1.Source{Secret: &v1alpha1.ObjectSource{Reference: v1alpha1.Reference{Name: "s3"}, Key: key}}
		}
		request.Session.Spec.Checkpoint.Exclude = []string{".env"}
		request.Session.Spec.WorkspaceFiles = []v1alpha1.Entry{{Name: "one", Source: secret("k")}, {Name: "all", Source: secret("")}}
		request.Session.Status.WorkspaceFiles = []v1alpha1.EntryStatus{{Name: "one", Path: "/workspace/.env"}, {Name: "all", Path: "/workspace/keys"}}
		request.IsSecret = func(name string) bool {
			return name == "/workspace/late" && sh("ls /tmp/listed 2>&1 || :") == "/tmp/listed\n"
		}
		sh("mkdir keys; touch .env keys/AWS_SECRET_ACCESS_KEY keys/notes late; ln .env a; ln late ~/b")
		wrap("find", `/bin/find "$@"; touch /tmp/listed`)
		save()
		Expect(names()).To(HaveExactElements("workspace/keys/", "workspace/keys/notes"))
	})

	It("reads again if tar fails after it has sent everything, as it does when an empty file vanishes, but takes no such archive", func() {
		sh("echo one > a")
		wrap("tar", `/bin/tar "$@"; [ -e /tmp/failed ] || { touch /tmp/failed; exit 2; }`)
		save()
		Expect(names()).To(ContainElement("workspace/a"))
		sh("test -e /tmp/failed; echo two > a")
		wrap("tar", `/bin/tar "$@"; exit 2`)
		Expect(checkpoint.Save(context.Background(), request)).Error().To(MatchError(ContainSubstring("could not read all")))
	})

	DescribeTable("gives a save that restores while the tree keeps changing", func(tools func()) {
		tools()
		sh(`echo steady > steady; (set +e; while :; do
			mkdir -p d/e; head -c 300000 /dev/zero > d/e/f; ln d/e/f g; : > g; mv d x; ln -s x d; touch y; rm -rf d g x y; mkdir y; touch y/z; rm -r y
		done) >/dev/null 2>&1 &`)
		for range 4 {
			save()
			Expect(find().Verify(context.Background(), request)).To(Succeed())
		}
		replace()
		restore()
		Expect(sh("cat steady")).To(Equal("steady\n"))
	},
		Entry("with GNU's tools", func() {}),
		Entry("with BusyBox", useBusyBox),
	)

	if where == inArchives {
		return
	}

	DescribeTable("finds the roots when", func(home, attachments, skills, script string, want ...string) {
		sandboxEnv["HOME"], request.Class.Spec.Workspace = home, v1alpha1.Workspace{AttachmentsDir: attachments, SkillsRoot: skills}
		replace()
		sh("mkdir -p input output; " + script)
		save()
		Expect(names()).To(ConsistOf(want))
		replace()
		restore()
		Expect(trySave()).To(HaveField("Changed", false))
		Expect(names()).To(ConsistOf(want))
	},
		Entry("the home is /tmp, as in a Pod of release 0.1.0", "/tmp", "", "", "touch a /tmp/b", "workspace/a"),
		Entry("the home and the skills root are /", "/", "", "/", "touch a /b", "workspace/a"),
		Entry("the home is missing", "/nowhere", "", "", "touch a", "workspace/a"),
		Entry("all lie in /workspace", "/workspace/home", "/workspace/up", "/workspace", "mkdir home up; touch home/a up/b",
			"workspace/home/", "workspace/home/a", "workspace/up/", "workspace/up/b"),
		Entry("two lie in the home", "/home/user", "/home/user/x/up", "/home/user/skills", "mkdir -p ~/x/up ~/skills; touch ~/x/up/a ~/skills/b ~/z",
			"home/user/x/", "home/user/x/up/a", "home/user/skills/b", "home/user/z"),
		Entry("two are one folder", "/home/user", "/user/both", "/user/both", "mkdir -p /user/both; touch /user/both/a", "user/both/a"),
		Entry("the skills root is in the image", "/home/user", "", "/usr/share/base-files", "ls /usr/share/base-files/*; touch a", "workspace/a"),
	)

	It("does not follow a root that has become a link into /workspace", func() {
		request.IsSecret = func(name string) bool { return name == "/workspace/token" }
		sh("mkdir /user; ln -s /workspace /user/skills; touch a token")
		save()
		Expect(names()).To(ConsistOf("workspace/a"))
	})

	It("reads only what changed, and keeps hard links one file across saves", func() {
		sh("mkdir m; echo 1 > a; (cd m; seq 300 | xargs touch); ln a z")
		save()
		reads := watchReads()
		sh("echo 2 > m/7; ln a m/twin")
		save()
		Expect(reads()).To(ConsistOf("workspace/a", "workspace/m/7"))
		sh("rm a")
		save()
		replace()
		restore()
		Expect(sh("echo 2 >> z; cat m/twin; stat -c %h z")).To(Equal("1\n2\n2\n"))
	})

	It("keeps the earlier version of what is omitted now", func() {
		sh("mkdir locked many; for f in closed grown locked/a many/a deleted; do echo old > $f; done; ln locked/a locked/b")
		save()
		sh(`for f in closed locked/a; do echo new > $f; done; chmod 0 closed locked; truncate -s 1G grown; rm deleted
			for d in $(seq 11); do mkdir many/$d; (cd many/$d; seq 100 | xargs touch); done`)
		Expect(saveError()).To(And(failWith(saveFailed, "may not read"), failWith(saveFailed, "workspaceBytes"), failWith(saveFailed, "workspaceEntries")))
		replace()
		restore()
		Expect(sh("chmod u+rwx locked; test ! -e deleted; cat closed grown locked/a locked/b many/a")).To(Equal(strings.Repeat("old\n", 5)))
	})

	It("gives up on a listing that never ends, and names the fullest folder", func() {
		sh("mkdir d; touch d/a")
		wrap("xargs", `stat -c "$5" /workspace/d; exec yes "$(stat -c "$5" /workspace/d/a)"`)
		Expect(saveError()).To(failWith(saveFailed, `too many to list; add the fullest folder, "/workspace/d", to checkpoint.exclude`))
	})
})
