#!/usr/bin/env bash
# Builds, vets and lints every Go module, tests included, and checks these scripts.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

require_go_tool golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint 2.16.0
require_program shellcheck

status=0
for module in $(list_modules .); do
	log_step "Checking $module"
	(
		cd "$module" &&
			go build -o /dev/null ./... &&
			go vet ./... &&
			golangci-lint run ./...
	) || status=1
done
shellcheck --external-sources .ci/run scripts/*.sh bench/*/*.sh examples/*/*.sh || status=1
exit "$status"
