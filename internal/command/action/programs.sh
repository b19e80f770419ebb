#!/usr/bin/env bash
# programs.sh FOLDER puts the programs of this checkout into FOLDER. It takes them from the runner's tool cache, or from
# the release that this checkout pins, and otherwise builds them.
# programs.sh --key only prints the key of their source. This runs on macOS too, whose bash is 3.2.
set -euo pipefail

cd "$(dirname "$0")/../../.."
declare -r pins=internal/command/action/release.sums
declare -a sha256=(sha256sum)
command -v sha256sum >/dev/null || sha256=(shasum -a 256)

# The key covers all that the programs are built from, and so not the pins, which are made from the programs.
source_key() {
	find go.mod go.sum cmd fixtures gen internal suites/*.go \
		\( -name testdata -o -path internal/test \) -prune -o \
		-type f ! -name '*_test.go' ! -path "$pins" -print0 |
		LC_ALL=C sort -z | xargs -0 "${sha256[@]}" | "${sha256[@]}" | cut -c 1-32
}

say() { echo "sandvet: $1"; }

# fail ends the step as the program would have. Its text is only ever ours.
fail() {
	local status=not-admitted
	case ${INPUT_MODE-} in check | audit) status=failed ;; esac
	echo "::error title=sandvet%3A $status::$1"
	echo "status=$status" >>"$GITHUB_OUTPUT"
	printf '## sandvet: %s\n\nNothing was shown: %s\n' "$status" "$1" >>"$GITHUB_STEP_SUMMARY"
	exit 3
}

# show_log prints what another program said, in a form that cannot be a workflow command.
show_log() { tr -cd '[:print:]\n' <"$bin/log" | tail -n 40 | sed 's/##\[/##\\[/g; s/^/| /'; }

is_intact() { (cd "$bin" && "${sha256[@]}" --check --strict SHA256SUMS) >/dev/null 2>&1; }

# from_cache ENTRY FILE... checks its own copy, which no other job can change afterwards.
from_cache() {
	local entry=$cache/$1
	shift
	[ -n "$cache" ] && [ -d "$entry" ] || return 1
	if (cd "$entry" && cp "$@" "$bin/") 2>/dev/null && is_intact && chmod 755 "$bin"/sandvet*; then
		touch "$entry" 2>/dev/null || true # so that it is not pruned
		return 0
	fi
	say "the programs in the tool cache are damaged, and are replaced"
	rm -rf "$entry" 2>/dev/null || true
	rm -f "$bin"/sandvet*
	return 1
}

# to_cache ENTRY may lose to another job, or find no room. The step does not depend on it.
to_cache() {
	local partial
	[ -n "$cache" ] && mkdir -p "$cache" && partial=$(mktemp -d "$cache/partial.XXXXXX") || return 0
	chmod 755 "$partial"
	{ cp "$bin"/sandvet* "$bin/SHA256SUMS" "$partial/" && [ ! -e "$cache/$1" ] && mv "$partial" "$cache/$1"; } ||
		rm -rf "$partial"
} 2>/dev/null

# download URL gets the archive into the folder of the programs.
download() {
	curl --fail --silent --show-error --location --connect-timeout 30 --max-time 600 --max-filesize 1000000000 \
		--retry 2 --retry-max-time 60 --output "$bin/archive" --url "$1" 2>>"$bin/log"
}

# download_release PATH asks the mirror, or else the repository that the runner names. The module's own repository is
# asked next, since the runner may name a fork with no releases, or a repository that only wraps this Action or holds a
# copy of it. No address is trusted: the pins decide.
download_release() {
	local own repository=${SANDVET_ACTION_REPOSITORY-}
	local -r pattern='^[A-Za-z0-9_-]+/\.*[A-Za-z0-9_-][A-Za-z0-9._-]*$'
	if [ -n "${SANDVET_RELEASE_MIRROR-}" ]; then
		download "$SANDVET_RELEASE_MIRROR/$1"
		return
	fi
	own=$(sed -n 's|^module github.com/||p' go.mod)
	repository=${repository:-$own}
	[[ $repository =~ $pattern ]] ||
		fail "the runner's name for this Action's repository is not OWNER/NAME; set SANDVET_RELEASE_MIRROR"
	download "https://github.com/$repository/releases/download/$1" && return
	[ "$own" != "$repository" ] && download "https://github.com/$own/releases/download/$1"
}

from_release() {
	local format version pinned_key name
	local -a names
	[ -f "$pins" ] && read -r format version _ pinned_key <"$pins" || return 1
	[ "$format" = sandvet.release/v1 ] && [ "$pinned_key" = "$key" ] || return 1
	sed -n "s|  $platform/|  |p" "$pins" >"$bin/SHA256SUMS"
	read -r -a names <<<"$(cut -c 67- "$bin/SHA256SUMS" | tr '\n' ' ')"
	[ -s "$bin/SHA256SUMS" ] || return 1
	! from_cache "release-$key" "${names[@]}" || return 0

	name=sandvet-$version-$platform
	say "fetching the release $version"
	if ! download_release "$version/$name.tar.gz"; then
		show_log
		why="$name.tar.gz cannot be fetched, and " or_else='set SANDVET_RELEASE_MIRROR'
		return 1
	fi
	# Only these files leave the archive, and none is run before it has matched the pin.
	if ! tar -xzf "$bin/archive" -C "$bin" --no-same-owner --strip-components=1 "${names[@]/#/$name/}" 2>/dev/null ||
		! is_intact; then
		rm -f "$bin"/sandvet* "$bin/archive"
		fail "$name.tar.gz does not hold the programs that this commit of the Action pins; find out who changed it"
	fi
	rm "$bin/archive"
	to_cache "release-$key"
}

go_here() { CGO_ENABLED=0 GOWORK=off GOOS='' GOARCH='' GOFLAGS=-buildvcs=false go "$@" >"$bin/log" 2>&1; }

from_source() {
	local needed
	needed=$(sed -n 's/^go \([0-9]*\.[0-9]*\).*/\1/p' go.mod)
	local -r fix="add actions/setup-go with go-version $needed just before this step, or $or_else"
	command -v go >/dev/null || fail "${why}this runner has no Go to build sandvet with; $fix"
	go_here list -m || { show_log && fail "${why}this runner's Go cannot build sandvet, which needs $needed; $fix"; }
	say "downloading Go modules"
	go_here list -deps ./cmd/... || { show_log && fail "Go cannot get sandvet's modules; check GOPROXY, and the network"; }
	say "building sandvet, which takes some minutes on a new runner; the tool cache then keeps it"
	go_here build -ldflags='-s -w' -o "$bin/" ./cmd/... || { show_log && fail "sandvet cannot be built; see the log"; }
	(cd "$bin" && "${sha256[@]}" sandvet sandvet-guest >SHA256SUMS)
	to_cache "$key"
}

key=$(source_key)
if [ "${1:?name a folder}" = --key ]; then
	echo "$key"
	exit
fi
platform=$(uname -sm | tr 'A-Z ' 'a-z-' | sed 's/x86_64/amd64/; s/aarch64/arm64/')
declare -r key platform bin=$1 cache=${RUNNER_TOOL_CACHE:+$RUNNER_TOOL_CACHE/sandvet/$platform/programs}
declare why='' or_else='use the commit of a release'
if ! from_release && ! from_cache "$key" sandvet sandvet-guest SHA256SUMS; then
	from_source
fi
