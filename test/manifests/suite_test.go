// Package manifests_test puts manifests to a real API server: the samples, those in the manual, and wrong ones.
package manifests_test

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/sessionsandbox/sessionsandbox/internal/testenv/apiserver"
)

var server *apiserver.Server

func TestManifests(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Manifests")
}

var _ = BeforeSuite(func() { server = apiserver.Start(GinkgoTB()) })

func kubectl(stdin string, args ...string) (string, error) {
	command := exec.Command("kubectl", append([]string{"--kubeconfig", server.Kubeconfig, "--cache-dir", server.Kubeconfig + ".cache"}, args...)...)
	command.Stdin = strings.NewReader(stdin)
	output, err := command.CombinedOutput()
	return string(output), err
}
