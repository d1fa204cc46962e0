#!/usr/bin/env bash
# Fails if generating changes a file, or if a go.mod is untidy. It leaves the new files in place.
set -euo pipefail
cd "$(dirname "$0")/.."

digests() { git ls-files -z --cached --others --exclude-standard | xargs -0 sha256sum 2>/dev/null | sort -k2 || true; }

before=$(digests)
make --no-print-directory generate
if ! diff <(echo "$before") <(digests); then
  echo "verify: these generated files were out of date; commit the result of make generate" >&2
  exit 1
fi
go mod tidy -diff
go -C hack/tools mod tidy -diff
