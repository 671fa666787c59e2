#!/usr/bin/env bash
# Usage: packaging/dist.sh VERSION TIERCTL OS_ARCH...
#
# Packs the programs in dist/build/OS_ARCH into dist/. `make dist` builds them, and calls this.
set -euo pipefail
umask 022
version=$1 tierctl=$2
shift 2

# With the commit's time on every file, one commit always gives the same bytes.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

archive() {
	local name=tasktier_${version}_$1
	packaging/stage.sh "dist/build/$1" "$tierctl" /usr/local "$work/$name"
	tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" |
		gzip -n >"dist/$name.tar.gz"
}

deb() {
	local arch=${1#linux_} root=$work/$1
	packaging/stage.sh "dist/build/$1" "$tierctl" /usr "$root/usr"
	mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
	cp LICENSE "$root/usr/share/doc/tasktier/copyright"
	mkdir -p "$root/etc/tasktier" "$root/DEBIAN"
	install -m 755 packaging/deb/{postinst,prerm,postrm} "$root/DEBIAN"
	# To dpkg a tilde sorts before the release, as a hyphen does in a semantic version.
	sed -e "s|@VERSION@|${version//-/\~}|" -e "s|@ARCH@|$arch|" -e "s|@MAINTAINER@|${MAINTAINER:-Tasktier}|" \
		-e "s|@SIZE@|$(du -sk --apparent-size "$root/usr" | cut -f1)|" packaging/deb/control >"$root/DEBIAN/control"
	(cd "$root" && find usr -type f | LC_ALL=C sort | xargs md5sum >DEBIAN/md5sums)
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "dist/tasktier_${version}_$arch.deb" >/dev/null
}

rm -f dist/tasktier_* dist/SHA256SUMS
for platform; do
	archive "$platform"
	if [[ $platform == linux_* ]]; then
		deb "$platform"
	fi
done
cd dist
sha256sum tasktier_* | tee SHA256SUMS
