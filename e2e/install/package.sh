#!/usr/bin/env bash
# Installs what `make dist` left in dist/, behind overlays that spare this machine. Then it deploys
# as docs/install.md says, on hosts that are network namespaces, and harms the fleet.
set -euo pipefail
. e2e/install/sandbox.sh
sandbox

dist=$PWD/dist arch=$(dpkg --print-architecture)
cp -r e2e/install/bin "$work/bin"
cd "$work"
export HOME=$work

install_privately() {
	(cd "$dist" && sha256sum --check --quiet SHA256SUMS)
	mkdir archive
	tar -xf "$dist"/tasktier_*_linux_"$arch".tar.gz -C archive --strip-components 1
	runs_a_task "$work/archive/bin"

	cp "$dist"/tasktier_*_"$arch".deb tasktier.deb
	for dir in etc usr var; do
		mkdir -p "upper/$dir" "scratch/$dir"
		mount -t overlay -o "lowerdir=/$dir,upperdir=$work/upper/$dir,workdir=$work/scratch/$dir" overlay "/$dir"
	done
	# This also hides the machine's own systemd, if it has one, from the package's scripts.
	mount -t tmpfs tmpfs /run
	dpkg --path-include='/usr/share/doc/*' --install tasktier.deb
	runs_a_task /usr/bin
	bash -c '. /usr/share/bash-completion/completions/tierctl && complete -p tierctl'

	# verify exits 0 after a line that it ignores, so its every word counts, but for the one key that is too new for some.
	local said
	said=$(systemd-analyze verify --man=no tasktier-{node,coordinator@main,tiermaster@prod}.service 2>&1) || fail "$said"
	! grep -v DelegateSubgroup <<<"$said" | grep tasktier || fail "systemd-analyze has doubts"
}

make_hosts() {
	ip link add hosts type bridge
	ip address add 192.0.2.1/24 dev hosts
	ip link set hosts up
	mkdir -p /var/lib/tasktier
	local n=1
	cp /etc/hosts names
	for host; do
		ip netns add "$host"
		ip link add "to-$host" type veth peer name eth0 netns "$host"
		ip link set "to-$host" master hosts up
		ip -n "$host" address add "192.0.2.$((++n))/24" dev eth0
		ip -n "$host" link set eth0 up
		ip -n "$host" link set lo up
		echo "192.0.2.$n $host" >>names
		mkdir -p "disks/$host"/{etc,lib,run}
	done
	mount --bind names /etc/hosts
}

eventually() {
	for ((deadline = SECONDS + 120; SECONDS < deadline; )); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.2
	done
	"$@" || fail "$*"
}

pid_of() { tierctl status --json "$1" | grep -m1 '"pid"'; }
has_begun() { tierctl logs "$1" | grep -q begun; }
serial_at() { openssl s_client -connect "$1" </dev/null 2>/dev/null | openssl x509 -noout -serial; }
renewed() { [[ $(serial_at n1:7702) == "$(openssl x509 -in fleet/hosts/n1/host.crt -noout -serial)" ]]; }

operate() {
	. fleet/tierctl.env
	tierctl run --detach --id long --node n1 -- sh -c 'echo begun; exec sleep 900'
	eventually has_begun long
	local pid
	pid=$(pid_of long)

	echo "--- a task cannot read its node's secrets"
	tierctl run --node n2 -- sh -c 'test -d /etc/tasktier && ! cat /etc/tasktier/tree.token /etc/tasktier/host.key 2>/dev/null | grep .'

	echo "--- a certificate is renewed by a reload, which bad settings fail"
	rm fleet/hosts/n1/host.crt
	blocks sh "$manual" "Deploy a fleet" | sed '/^done$/q' | bash -euo pipefail >/dev/null
	! renewed || fail "the certificate is not new"
	ssh root@n1 systemctl reload tasktier-node >/dev/null
	eventually renewed
	ssh root@n2 'echo "node.cpus = 1" >>/etc/tasktier/node.properties; ! systemctl reload tasktier-node'

	echo "--- the node master restarts, and a host of each group is cut off"
	ssh root@n1 systemctl restart tasktier-node
	for host in c1 a1 b1; do
		ip link set "to-$host" down
	done
	eventually tierctl run --node n1 -- true
	eventually tierctl run --node n4 -- true
	[[ $(pid_of long) == "$pid" ]] || fail "the task did not keep its process"
	kill -0 "${pid//[^0-9]/}"
	eventually tierctl drain --resume prod/az-b
	tierctl cancel long
}

install_privately
manual=/usr/share/doc/tasktier/docs/install.md
export PATH=$work/bin:/usr/sbin:/usr/bin:/sbin:/bin DISKS=$work/disks
make_hosts {c,a,b}{1,2,3} n{1,2,3,4}
trap '(($? == 0)) || tail -n 15 "$DISKS"/*/run/*.log' EXIT
follow "$manual" "Deploy a fleet"
operate
dpkg --purge tasktier
[[ ! -e /usr/bin/tiermaster ]] || fail "the purge left the programs"
echo "The package installs, and the fleet of docs/install.md works."
