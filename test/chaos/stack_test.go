//go:build chaos

package chaos

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/apiserver"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/faultproxy"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/managertest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/redistest"
	"github.com/sessionsandbox/sessionsandbox/internal/testenv/s3test"
	sessions "github.com/sessionsandbox/sessionsandbox/pkg/client"
)

// orphanGrace is short, which makes it more likely that the test sees the sweep delete a sandbox wrongly.
const orphanGrace v1alpha1.Duration = "2s"

const (
	operatorNamespace = "sessionsandbox-system"
	namespace         = "default"
	apiKey            = "chaos-key"
	storageSecret     = "s3"

	// The sandboxes of one class are paused when they expire, and those of the other are deleted.
	pausingClass  = "pausing"
	deletingClass = "deleting"
	// While faults are injected, the sessions of these two classes are stopped when they are idle.
	idlePausingClass   = "idle-pausing"
	idleReleasingClass = "idle-releasing"
	idleTimeout        = 2 * time.Second
	// The class of the batches has a quota.
	batchClass = "batch"
)

// stack is all the servers and programs of a test. The operator reaches the provider through the proxy, and the test directly.
type stack struct {
	kube        client.WithWatch
	apps        *sessions.Client
	store       *storeLine
	redis       *redistest.Server
	s3          *s3test.Server
	bucket      string
	providerURL string
	dataDir     string
	proxy       *faultproxy.Proxy
	operators   *operators
	gateways    *gateways
}

func startStack() *stack {
	s := &stack{redis: redistest.Start(GinkgoTB()), s3: s3test.Start(GinkgoTB()), dataDir: GinkgoT().TempDir()}
	s.bucket, s.store = s.s3.NewBucket(), startStoreLine(s.s3)
	s.startProvider()
	s.proxy = faultproxy.Start(GinkgoTB(), s.providerURL)
	api, scheme := apiserver.Start(GinkgoTB()), runtime.NewScheme()
	Expect(errors.Join(corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))).To(Succeed())
	api.Config.QPS = -1 // At the default rate, the clients would hold up the faults.
	var err error
	s.kube, err = client.NewWithWatch(api.Config, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
	s.apps, err = sessions.New(api.Config, sessions.Options{})
	Expect(err).NotTo(HaveOccurred())
	s.install()
	s.gateways = newGateways()
	s.operators = newOperators(managertest.Options{
		Binary: managertest.Built, Kubeconfig: api.Kubeconfig, RedisURL: s.redis.URL, Namespace: operatorNamespace, StateDir: GinkgoT().TempDir(),
		Env: s.store.env(), Args: append(s.store.flags(s.store.url), "--store-grace="+storeGrace, "--store-retention="+storeRetention, "--gateway-url=http://"+s.gateways.front.Addr().String()),
	})
	s.gateways.start(s.operators.options)
	return s
}

func (s *stack) startProvider() {
	cmd := exec.Command("../../bin/sandbox-local", "--listen=127.0.0.1:0", "--api-key="+apiKey, "--data-dir="+s.dataDir)
	cmd.Stderr, cmd.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stdout, err := cmd.StdoutPipe()
	Expect(err).NotTo(HaveOccurred())
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // Ctrl-C may have ended it already.
		Expect(cmd.Wait()).To(Succeed())
	})
	firstLine, err := bufio.NewReader(stdout).ReadString('\n')
	Expect(err).NotTo(HaveOccurred())
	words := strings.Fields(firstLine)
	s.providerURL = words[len(words)-1]
}

func (s *stack) install() {
	class := func(name string, lease v1alpha1.Duration, onExpiry v1alpha1.ExpiryAction) *v1alpha1.SandboxClass {
		return &v1alpha1.SandboxClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.SandboxClassSpec{
			ProviderRef: v1alpha1.Reference{Name: "local"}, Template: "base", Lease: lease, OnLeaseExpiry: onExpiry,
			Sources: v1alpha1.Sources{AllowedCIDRs: []string{"127.0.0.1"}}, Checkpoint: v1alpha1.ClassCheckpoint{Interval: "10s"},
		}}
	}
	provider, key := managertest.Provider(operatorNamespace, "local", s.proxy.URL, apiKey)
	provider.Spec.SyncInterval, provider.Spec.Orphans.GracePeriod = "1s", orphanGrace
	limited := class(batchClass, "1h", v1alpha1.ExpiryDelete)
	limited.Spec.Limits.SessionsPerNamespace = new(int32(batchQuota))
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: operatorNamespace}},
		key, provider, limited, s.storageSecretIn(namespace),
		class(pausingClass, "60s", v1alpha1.ExpiryPause),
		class(deletingClass, "1h", v1alpha1.ExpiryDelete), // The lease is long, so that only the test ends these sandboxes.
		class(idlePausingClass, "60s", v1alpha1.ExpiryPause),
		class(idleReleasingClass, "1h", v1alpha1.ExpiryDelete),
	} {
		Expect(s.kube.Create(ctx, object)).To(Succeed())
	}
}

// stopIdleSessions gives the two classes their idle policies, or takes them away, which wakes their sessions.
func (s *stack) stopIdleSessions(on bool) {
	for name, action := range map[string]string{idlePausingClass: `"Pause","releaseAfter":"1s"`, idleReleasingClass: `"Release"`} {
		idle := "null"
		if on {
			idle = fmt.Sprintf(`{"timeout":%q,"action":%s}`, idleTimeout, action)
		}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"idle":%s}}`, idle))
		Expect(s.kube.Patch(ctx, &v1alpha1.SandboxClass{ObjectMeta: metav1.ObjectMeta{Name: name}}, patch)).To(Succeed())
	}
}

func (s *stack) storageSecretIn(namespace string) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: storageSecret, Labels: map[string]string{v1alpha1.LabelAllowUse: "true"}},
		Data:       s.s3.SecretData(),
	}
}

// sessions returns the sessions of all namespaces. The test gives no two of them the same name.
func (s *stack) sessions() []v1alpha1.SessionSandbox {
	GinkgoHelper()
	var list v1alpha1.SessionSandboxList
	Expect(s.kube.List(ctx, &list)).To(Succeed())
	return list.Items
}

// listedSandbox is a sandbox as the provider lists it.
type listedSandbox struct {
	SandboxID, State string
	Metadata         map[string]string
}

func (s *stack) sandboxes() map[string]listedSandbox {
	GinkgoHelper()
	all := map[string]listedSandbox{}
	for next := ""; ; {
		var page []listedSandbox
		status, header := send(http.MethodGet, s.providerURL+"/v2/sandboxes?order=asc&nextToken="+url.QueryEscape(next), nil, &page)
		Expect(status).To(Equal(http.StatusOK))
		for _, m := range page {
			all[m.SandboxID] = m
		}
		if next = header.Get("X-Next-Token"); next == "" {
			return all
		}
	}
}

// diskOf returns the directory that is / in a sandbox.
func (s *stack) diskOf(id string) string {
	return filepath.Join(s.dataDir, "sandbox-local-v1-"+id, "root")
}

func call(method, address string, body any) int {
	GinkgoHelper()
	status, _ := send(method, address, body, nil)
	return status
}

func send(method, address string, body, answer any) (int, http.Header) {
	GinkgoHelper()
	encoded, err := json.Marshal(body)
	Expect(err).NotTo(HaveOccurred())
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(encoded))
	Expect(err).NotTo(HaveOccurred())
	req.Header.Set("X-API-Key", apiKey)
	resp, err := http.DefaultClient.Do(req)
	Expect(err).NotTo(HaveOccurred())
	defer resp.Body.Close()
	if answer != nil {
		Expect(json.NewDecoder(resp.Body).Decode(answer)).To(Succeed())
	}
	return resp.StatusCode, resp.Header
}

func bindingKey(namespace, session string) string {
	return "weknora:sandbox:session:{weknora:1:" + namespace + "." + session + "}:binding"
}
