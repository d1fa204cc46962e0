// Package controllers has one reconciler per kind: Kubernetes in, conditions out.
// It speaks no HTTP, Redis or shell itself, and does not know which provider is in use.
package controllers
