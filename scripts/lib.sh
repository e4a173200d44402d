# shellcheck shell=bash
# Shared by the scripts in this directory. What they install for the user goes into one cache directory.

readonly cache=${XDG_CACHE_HOME:-$HOME/.cache}/orchestrator-dev
export PATH=$cache/bin:$PATH

log_step() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2 && exit 1; }
has_program() { command -v "$1" >/dev/null; }

# run_quietly prints a command's output only if it fails.
run_quietly() {
	local output
	output=$("$@" 2>&1) || die "$* failed:"$'\n'"$(tail -n 20 <<<"$output")"
}

# with_lock runs a command while no other script changes the cache. The lock
# belongs to descriptor 9, so the system releases it however the script ends.
with_lock() {
	has_program python3 || die "python3 is not installed: install it with your package manager, then run this again"
	mkdir -p "$cache"
	{
		python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
		"$@"
	} 9>"$cache/lock"
}

has_conda() { has_program micromamba || has_program conda; }

# conda_install PROGRAM PACKAGE puts a program from conda-forge on PATH. The link
# is made last, so an interrupted installation is redone.
conda_install() {
	local prefix=$cache/conda/$1
	rm -rf "$prefix"
	run_quietly "$(command -v micromamba || command -v conda)" create --yes --prefix "$prefix" \
		--override-channels --channel conda-forge "$2"
	mkdir -p "$cache/bin"
	ln -sf "$prefix/bin/$1" "$cache/bin/$1"
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif has_program sudo && { [[ -t 0 ]] || sudo -n true 2>/dev/null; }; then
		sudo "$@"
	else
		return 1
	fi
}

# system_install PACKAGE... installs Debian packages, and fails where that is not possible.
system_install() {
	has_program apt-get || return 1
	log_step "Installing $*"
	as_root apt-get update -qq >/dev/null &&
		as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# require_program PROGRAM [PACKAGE] installs a missing program with whichever package manager can.
require_program() {
	local program=$1 package=${2:-$1}
	has_program "$program" || system_install "$package" || true
	if has_program "$program"; then
		return
	elif has_conda; then
		log_step "Installing $package from conda-forge"
		conda_install "$program" "$package"
	elif has_program brew; then
		brew install "$package" >&2
	else
		die "$program is missing: install $package with your package manager, then run this again"
	fi
}

# require_go_tool PROGRAM MODULE_PATH VERSION builds that version with the current Go, unless it is on
# PATH. A linter that an older Go built cannot parse this code.
require_go_tool() {
	has_program "$1" && [[ $(go version -m "$(command -v "$1")") == *"v$3"* ]] && return
	log_step "Installing $1 $3"
	GOBIN=$cache/bin go install "$2@v$3"
	hash -r
}

# require_basics installs what a delivery to a Python repository takes.
require_basics() {
	require_program git
	require_program python3
	[[ $OSTYPE != linux* ]] || require_program bwrap bubblewrap
}

# list_modules prints the directory of each Go module, given directories to search.
list_modules() { find "$@" -name testdata -prune -o -name go.mod -exec dirname {} \; | sort; }
