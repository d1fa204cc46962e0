#!/usr/bin/env bash
# Builds the images of the end-to-end tests from programs on this machine, and loads them into the cluster.
set -euo pipefail
cd "$(dirname "$0")/.."
context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT

build() { # TAG DOCKERFILE-LINE...
  printf '%s\n' "${@:2}" >"$context/Dockerfile"
  $CONTAINER_TOOL build --quiet --tag "$1" "$context"
}

$CONTAINER_TOOL build --quiet --tag sessionsandbox:e2e .
build sessionsandbox:e2e-next 'FROM sessionsandbox:e2e' 'LABEL release=next'
build sessionsandbox-template:plain "FROM $E2E_BASE_IMAGE" 'LABEL agent=no'
build sessionsandbox-template:agent "FROM $E2E_BASE_IMAGE" 'COPY --from=sessionsandbox:e2e /sandbox-agent /'

for name in redis-server redis-cli; do
  program=$(readlink -f "$(command -v $name)")
  install -D "$program" "$context/root/usr/bin/$name"
  for library in $(ldd "$program" | grep -o '/[^ ]*'); do
    [[ $library == */ld-linux* ]] && place=$library || place=/usr/lib/${library##*/}
    install -D "$library" "$context/root$place"
  done
done
build sessionsandbox-redis:e2e 'FROM scratch' 'COPY root /' 'ENV PATH=/usr/bin LD_LIBRARY_PATH=/usr/lib'

$LOAD_IMAGE sessionsandbox:{e2e,e2e-next} sessionsandbox-template:{plain,agent} sessionsandbox-redis:e2e
