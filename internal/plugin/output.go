package plugin

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
)

// format is the value of -o. Empty means text for people.
type format string

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if *f = format(strings.ToLower(value)); *f != "json" && *f != "yaml" {
		return errors.New("the formats are json and yaml")
	}
	return nil
}

func (f *format) addTo(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "Print the result as json or yaml")
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

func (f format) print(out io.Writer, value any) error {
	data, err := json.MarshalIndent(value, "", "    ")
	if err != nil {
		return err
	}
	// JSON lets through the controls above ASCII, which some terminals obey.
	var text strings.Builder
	for _, r := range string(data) + "\n" {
		if r > '~' && unicode.IsControl(r) {
			fmt.Fprintf(&text, `\u%04x`, r)
		} else {
			text.WriteRune(r)
		}
	}
	if data = []byte(text.String()); f == "yaml" {
		if data, err = yaml.JSONToYAML(data); err != nil {
			return err
		}
	}
	_, err = out.Write(data)
	return err
}

type object interface {
	metav1.Object
	SetGroupVersionKind(schema.GroupVersionKind)
}

// printable makes an object print as it does in kubectl get.
func printable(kind string, o object) object {
	o.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind))
	o.SetManagedFields(nil)
	return o
}
