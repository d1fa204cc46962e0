// Package apiserver gives a test a real kube-apiserver and etcd, which end with the test however it ends.
package apiserver

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/sessionsandbox/sessionsandbox/config/crd"
)

// T is the part of testing.TB and of GinkgoTB() that is used here.
type T interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Server is a running control plane.
type Server struct {
	Config *rest.Config
	// Kubeconfig is the path of an administrator's kubeconfig file.
	Kubeconfig string
}

// Start starts a server with the CRDs installed. It takes the programs from KUBEBUILDER_ASSETS, or else from PATH.
func Start(t T) *Server {
	t.Helper()
	return StartSeeded(t, nil)
}

// StartSeeded is like Start, but first lets seed write to etcd while nothing else does.
// That is the only way to give objects a chosen UID and resource version.
func StartSeeded(t T, seed func(etcdURL string) error) *Server {
	t.Helper()
	dir, err := os.MkdirTemp("", "apiserver-")
	if err != nil {
		t.Fatalf("make a directory for the API server: %v", err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	environment := &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute,
		ControlPlane: envtest.ControlPlane{
			Etcd:      &envtest.Etcd{Path: writeLauncher(t, dir, "etcd"), DataDir: filepath.Join(dir, "data")},
			APIServer: &envtest.APIServer{Path: writeLauncher(t, dir, "kube-apiserver"), CertDir: dir},
		},
	}

	// Left to itself, the server takes this address from the default route, and does not start without one.
	environment.ControlPlane.APIServer.Configure().Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	// A parent-death signal follows the thread that started the child, so that thread has to stay.
	started, stopped := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread() // Otherwise it would end, and with it any other server that it had started before.
		err := seedEtcd(*environment.ControlPlane.Etcd, seed)
		if err == nil {
			_, err = environment.Start()
		}
		started <- err
		<-stopped
	}()
	t.Cleanup(func() {
		_ = environment.Stop() // A program that this fails to stop dies with the process.
		close(stopped)
	})
	if err := <-started; err != nil {
		t.Fatalf("start the API server: %v", err)
	}

	server := &Server{Config: environment.Config, Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := os.WriteFile(server.Kubeconfig, environment.KubeConfig, 0o600); err != nil {
		t.Fatalf("write the kubeconfig: %v", err)
	}
	if err := InstallCRDs(server.Config); err != nil {
		t.Fatalf("install the CRDs: %v", err)
	}
	return server
}

// seedEtcd runs a copy of etcd's settings, on the same data directory, for as long as seed takes.
func seedEtcd(etcd envtest.Etcd, seed func(etcdURL string) error) error {
	if seed == nil {
		return nil
	}
	etcd.StartTimeout = 2 * time.Minute
	if err := etcd.Start(); err != nil {
		return err
	}
	return errors.Join(seed(etcd.URL.String()), etcd.Stop())
}

// writeLauncher writes a script that has a program killed when its parent dies. envtest starts its programs
// in a process group of their own, where Ctrl-C does not reach them. GOGC trades some memory for less processor time.
func writeLauncher(t T, dir, name string) string {
	t.Helper()
	program, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), name))
	if err == nil {
		_, err = exec.LookPath("bwrap")
	}
	if err != nil {
		t.Fatalf("%v; put kube-apiserver, etcd and bwrap on PATH, as make test does", err)
	}
	launcher := filepath.Join(dir, name)
	script := fmt.Sprintf("#!/bin/sh\nGOGC=300 exec bwrap --die-with-parent --dev-bind / / '%s' \"$@\"\n", strings.ReplaceAll(program, "'", `'\''`))
	if err := os.WriteFile(launcher, []byte(script), 0o700); err != nil {
		t.Fatalf("write a launcher for %s: %v", name, err)
	}
	return launcher
}

// InstallCRDs installs the embedded CRDs, and waits until they are served.
func InstallCRDs(config *rest.Config) error {
	names, err := fs.Glob(crd.Files, "bases/*.yaml")
	if err != nil {
		return err
	}
	options := envtest.CRDInstallOptions{MaxTime: time.Minute}
	for _, name := range names {
		definition := &apiextensionsv1.CustomResourceDefinition{}
		data, err := crd.Files.ReadFile(name)
		if err == nil {
			err = yaml.Unmarshal(data, definition)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		options.CRDs = append(options.CRDs, definition)
	}
	_, err = envtest.InstallCRDs(config, options)
	return err
}
