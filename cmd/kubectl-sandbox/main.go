// Command kubectl-sandbox is the kubectl plugin. Under the name kubectl_complete-sandbox, it completes its arguments.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/sessionsandbox/sessionsandbox/internal/plugin"
)

func main() {
	os.Exit(plugin.Main(os.Args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
