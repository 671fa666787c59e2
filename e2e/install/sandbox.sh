# Sourced by the install tests, which run as root from the repository's root.

fail() {
	echo "FAILED: $*" >&2
	exit 1
}

# sandbox runs the calling script again with its own mounts, network and processes, so that what it
# starts ends with it. $work is an empty directory that any user can reach.
sandbox() {
	if [[ -z ${work_dir:-} ]]; then
		work_dir=$(mktemp -d)
		export work_dir
		trap 'rmdir "$work_dir"' EXIT
		timeout --signal=KILL 15m unshare --mount --net --pid --fork --kill-child --mount-proc "$0"
		exit
	fi
	work=$work_dir
	mount -t tmpfs -o mode=755 tmpfs "$work"
	# Cgroups would outlast the sandbox.
	mount -t tmpfs -o ro tmpfs /sys/fs/cgroup
	ip link set lo up
	unset "${!TASKTIER_@}"
}

# blocks LANGUAGE PAGE [HEADING] prints the page's fenced blocks in that language, or those of one section.
blocks() {
	awk -v fence="\`\`\`$1" -v heading="${3:-}" '
		/^```/ { fenced = !fenced; wanted = $0 == fence; next }
		!fenced && /^## / { section = substr($0, 4) }
		fenced && wanted && (heading == "" || heading == section)
	' "$2"
}

# follow PAGE [HEADING] runs the sh blocks in one shell. Each line of the text blocks must be printed.
follow() {
	echo "--- following $*"
	blocks sh "$@" >"$work/commands"
	[[ -s $work/commands ]] || fail "$* has no commands"
	if ! bash -euo pipefail "$work/commands" </dev/null >"$work/printed" 2>&1; then
		cat "$work/printed"
		fail "a command of $*"
	fi
	cat "$work/printed"
	blocks text "$@" | while IFS= read -r line; do
		grep -qxF -- "$line" "$work/printed" || fail "$* promises the line: $line"
	done
}

# runs_a_task BIN checks that the programs in BIN work with no checkout near.
runs_a_task() (
	cd "$work"
	export PATH=$1:/usr/bin:/bin
	tierctl dev --zones 1 --nodes 1 >/dev/null &
	until tierctl status >/dev/null 2>&1; do
		kill -0 $! || fail "tierctl dev of $1 has ended"
	done
	[[ $(tierctl run -- echo installed) == installed ]] || fail "a task with the programs in $1"
	kill $!
	wait $!
	echo "--- the programs in $1 ran a task"
)
