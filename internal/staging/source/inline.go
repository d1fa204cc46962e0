package source

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/sessionsandbox/sessionsandbox/api/v1alpha1"
	"github.com/sessionsandbox/sessionsandbox/internal/problem"
)

// Read returns the content of a source that lies in the cluster: text, base64, a ConfigMap or a Secret.
func Read(ctx context.Context, spec *v1alpha1.Source, objects Objects) ([]byte, error) {
	switch {
	case spec.Text != nil:
		return []byte(*spec.Text), nil
	case spec.Base64 != nil:
		content, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(*spec.Base64), ""), "="))
		return content, problem.Or(v1alpha1.ReasonSourceNotAllowed, err)
	case spec.ConfigMap != nil:
		return readObject(ctx, "ConfigMap", *spec.ConfigMap, objects.ConfigMap)
	}
	return readObject(ctx, "Secret", *spec.Secret, objects.Secret)
}

func readObject(ctx context.Context, kind string, ref v1alpha1.ObjectSource, read func(context.Context, string) (map[string][]byte, error)) ([]byte, error) {
	data, err := read(ctx, ref.Name)
	if err != nil {
		return nil, err
	}
	if ref.Key != "" {
		content, ok := data[ref.Key]
		if !ok {
			return nil, problem.New(v1alpha1.ReasonSourceNotFound, "%s %q has no key %q", kind, ref.Name, ref.Key)
		}
		return content, nil
	}
	var packed bytes.Buffer
	folder := tar.NewWriter(&packed)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		if err := addFile(folder, key, data[key]); err != nil {
			return nil, err
		}
	}
	err = folder.Close()
	return packed.Bytes(), err
}

func addFile(folder *tar.Writer, name string, content []byte) error {
	if err := folder.WriteHeader(fileHeader(name, int64(len(content)))); err != nil {
		return err
	}
	_, err := folder.Write(content)
	return err
}

// fileHeader has no time or owner, so that the same files always give the same digest.
func fileHeader(name string, size int64) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, Format: tar.FormatGNU}
}

func dirHeader(name string) *tar.Header {
	return &tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755, Format: tar.FormatGNU}
}
