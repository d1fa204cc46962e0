package main

import (
	"bytes"
	"context"
	"flag"
	"os"
	"time"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/sessionsandbox/sessionsandbox/internal/install"
)

// runInstallStep runs `manager install` or `manager uninstall`, which the manifests call.
func runInstallStep(step string, args []string) error {
	flags := flag.NewFlagSet("manager "+step, flag.ExitOnError)
	defaults := flags.String("defaults", os.DevNull, "install: a file of objects to apply once their CRDs are served")
	secret := flags.String("password-secret", "", "install: a Secret in $POD_NAMESPACE to make with a random password, unless it exists")
	_ = flags.Parse(args) // it exits on an error

	ctrl.SetLogger(klog.Background())
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	c, err := client.New(restConfig, client.Options{})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctrl.SetupSignalHandler(), 90*time.Second)
	defer cancel()
	if step == "uninstall" {
		return install.Uninstall(ctx, c)
	}

	if *secret != "" {
		if err := install.Password(ctx, c, client.ObjectKey{Namespace: ownNamespace(), Name: *secret}); err != nil {
			return err
		}
	}
	manifests, err := os.ReadFile(*defaults)
	if err != nil {
		return err
	}
	return install.Defaults(ctx, c, bytes.NewReader(manifests))
}
