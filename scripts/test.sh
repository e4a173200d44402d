#!/usr/bin/env bash
# Installs what the tests need and runs them, with a real model at ORCHESTRATOR_TEST_OLLAMA.
# Arguments go to `go test` in place of ./..., as in: scripts/test.sh -run Ollama ./agents/...
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/lib.sh
source scripts/lib.sh

# find_postgres puts the server's programs on PATH, where Debian does not.
find_postgres() {
	local directory
	directory=$(pg_config --bindir 2>/dev/null) && [[ -x $directory/initdb ]] && PATH=$PATH:$directory
}

install_tools() {
	require_basics
	require_program node nodejs
	require_go_tool actionlint github.com/rhysd/actionlint/cmd/actionlint 1.7.12
	has_program initdb || find_postgres || { system_install postgresql && find_postgres; } ||
		skip_without PostgreSQL postgresql
	has_program redis-server || system_install redis-server || skip_without Redis redis-server
	has_program chromium || has_program chromium-browser || has_program google-chrome || system_install chromium ||
		skip_without Chromium chromium
}

# skip_without lets a developer continue without a large program; CI may not.
skip_without() {
	[[ -z ${CI:-} ]] || die "$1 is missing: install $2 with your package manager"
	log_step "$1 is missing, so its tests will be skipped. To run them, install $2 with your package manager."
}

run_tests() {
	local url=$OPENAI_BASE_URL module status=0
	# No test may see the developer's own endpoint, keys or store.
	unset "${!OPENAI_@}" "${!ANTHROPIC_@}" ORCHESTRATOR_MODEL ORCHESTRATOR_STORE GITHUB_TOKEN GITHUB_API_URL \
		GITHUB_WEBHOOK_SECRET GITHUB_EVENT_NAME GITHUB_EVENT_PATH
	export ORCHESTRATOR_TEST_OLLAMA=$url
	export RAPID_SEED=${RAPID_SEED:-1} # 0 gives the property tests a random seed
	(($# == 0)) || exec go test "$@"
	for module in . $(list_modules examples); do
		go -C "$module" test ./... || status=$?
	done
	return "$status"
}

if [[ ${1:-} == --served ]]; then
	shift
	run_tests "$@"
else
	install_tools
	exec scripts/local-model.sh smollm2-135m -- scripts/test.sh --served "$@"
fi
