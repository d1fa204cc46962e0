// Package crd embeds the CustomResourceDefinitions, for programs that install them.
package crd

import "embed"

// Files holds one YAML file per kind, under bases/.
//
//go:embed bases/*.yaml
var Files embed.FS
