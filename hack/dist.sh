#!/usr/bin/env bash
# Builds a release into dist/. Usage: dist.sh VERSION IMAGE. PLATFORMS narrows the binaries.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$1 image=$2

rm -rf dist
mkdir dist
for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64}; do
  os=${platform%/*} arch=${platform#*/} programs=./cmd/kubectl-sandbox
  [[ $os != linux ]] || programs=./cmd/...
  CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -ldflags '-s -w' -o "dist/$os-$arch/" $programs
done

kustomize build config/default | sed "s|: sessionsandbox:$version\$|: $image|" >dist/install.yaml
helm package charts/sessionsandbox --destination dist >/dev/null

cd dist
sums=$(find . -type f | sort | xargs shasum -a 256)
echo "$sums" | tee SHA256SUMS
