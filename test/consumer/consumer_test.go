// Package consumer_test runs examples/envtest as another module would: outside the checkout,
// on the module that Go fetches from a git URL.
package consumer_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	_ "github.com/sessionsandbox/sessionsandbox/pkg/client" // so that a change to either invalidates Go's cached result
	_ "github.com/sessionsandbox/sessionsandbox/pkg/sandboxtest"
)

const module = "github.com/sessionsandbox/sessionsandbox"

func TestExampleOnTheModuleFromGit(t *testing.T) {
	g, scratch := NewWithT(t), t.TempDir()
	run := func(dir string, env []string, args ...string) string {
		t.Helper()
		var stderr strings.Builder
		command := exec.CommandContext(t.Context(), args[0], args[1:]...)
		command.Dir, command.Stderr = dir, &stderr
		command.Env = slices.Concat(os.Environ(), []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GOWORK=off"}, env)
		output, err := command.Output()
		g.Expect(err).NotTo(HaveOccurred(), "%q: %s%s", args, output, &stderr)
		return string(output)
	}

	// The repository holds the checkout as it is now, committed or not.
	repository := filepath.Join(scratch, "sessionsandbox.git")
	run(scratch, nil, "git", "init", "--quiet", "--bare", "--initial-branch=main", repository)
	snapshot := []string{"GIT_DIR=" + repository, "GIT_WORK_TREE=.", "GIT_INDEX_FILE=" + filepath.Join(scratch, "index")}
	run("../..", snapshot, "git", "add", "--all")
	run("../..", snapshot, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message=Snapshot")

	// Only this module goes into a cache of its own. With its libraries there too, all would be compiled again.
	var fetched struct{ Version, Dir string }
	g.Expect(json.Unmarshal([]byte(run(scratch, []string{
		"GOMODCACHE=" + filepath.Join(scratch, "modules"), "GOFLAGS=-modcacherw", "GOPRIVATE=" + module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}, "go", "mod", "download", "-json", module+"@main")), &fetched)).To(Succeed())

	example := filepath.Join(scratch, "agent")
	g.Expect(os.CopyFS(example, os.DirFS("../../examples/envtest"))).To(Succeed())
	run(example, nil, "go", "mod", "edit", "-require="+module+"@"+fetched.Version, "-replace="+module+"="+fetched.Dir)
	// The packages have their own tests under the race detector, which would make this build much slower.
	g.Expect(run(example, []string{"CGO_ENABLED=0"}, "go", "test", "-mod=mod", "-v", "-count=1", "-vet=off")).To(ContainSubstring("--- PASS: TestInputsOutliveTheSandbox"))
}
