#!/bin/sh
# Usage: packaging/stage.sh BIN TIERCTL PREFIX INTO
#
# Lays out in INTO what belongs under PREFIX: the programs in BIN, and what goes with them. TIERCTL
# is a tierctl that runs on this machine, to print the completions. Run it from the repository's root.
set -eu
umask 022
bin=$1 tierctl=$2 prefix=$3 into=$4

# put MODE PATH writes its input by renaming, so that a running node never starts half a peon.
put() {
	mkdir -p "$(dirname "$into/$2")"
	cat >"$into/$2.new"
	chmod "$1" "$into/$2.new"
	mv -f "$into/$2.new" "$into/$2"
}

complete_for() {
	script=$("$tierctl" completion "$1")
	printf '%s\n' "$script" | put 644 "$2"
}

put 755 bin/tierctl <"$bin/tierctl"
complete_for bash share/bash-completion/completions/tierctl
complete_for fish share/fish/vendor_completions.d/tierctl.fish
complete_for zsh share/zsh/site-functions/_tierctl
for file in README.md LICENSE docs/*.* configs/*.*; do
	put 644 "share/doc/tasktier/$file" <"$file"
done

# Only tierctl is built for macOS.
[ -e "$bin/peon" ] || exit 0
for program in coordinator tiermaster peon; do
	put 755 "bin/$program" <"$bin/$program"
done
replacement=$(printf '%s' "$prefix" | sed 's/[\\&|]/\\&/g')
for unit in packaging/systemd/*.service; do
	sed "s|/usr/|$replacement/|" "$unit" | put 644 "lib/systemd/system/${unit##*/}"
done
put 644 lib/sysusers.d/tasktier.conf <packaging/systemd/sysusers.conf
