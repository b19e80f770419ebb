#!/usr/bin/env bash
# One node of the tests' cluster. It starts in its own folder, as the first process of new namespaces, and reads its
# settings from the files there. Usage: node.sh NAME CGROUP ADDRESS, with a link called eth0 on its way.
set -euo pipefail
readonly name=$1 cgroup=$2 address=$3

# The node gets a cgroup of its own in each hierarchy, and then sees that as the root.
enter_cgroups() {
	local controllers own folder file
	while IFS=: read -r _ controllers own; do
		folder=/sys/fs/cgroup/${controllers#name=}
		if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
			own=
		elif [ -z "$controllers" ]; then
			folder+=unified
		fi
		[ -d "$folder" ] || continue
		folder+=${own%/}
		for below in "$cgroup" "$name"; do
			[ ! -e /sys/fs/cgroup/cgroup.controllers ] || hand_down "$folder"
			mkdir -p "$folder/$below"
			for file in cpuset.cpus cpuset.mems; do
				[ "$controllers" != cpuset ] || cat "$folder/$file" >"$folder/$below/$file"
			done
			folder+=/$below
		done
		echo $$ >"$folder/cgroup.procs"
	done <<<"$(cat /proc/self/cgroup)"
}

hand_down() { sed -E 's/[^ ]+/+&/g' "$1/cgroup.controllers" >"$1/cgroup.subtree_control"; }

mount_cgroups() {
	local hierarchies controllers
	hierarchies=$(cut -d: -f2 /proc/self/cgroup)
	umount --recursive /sys
	mount -t sysfs sysfs /sys
	if [ -z "$hierarchies" ]; then
		mount -t cgroup2 cgroup2 /sys/fs/cgroup
		mkdir /sys/fs/cgroup/init
		echo $$ >/sys/fs/cgroup/init/cgroup.procs
		hand_down /sys/fs/cgroup
		return
	fi
	mount -t tmpfs tmpfs /sys/fs/cgroup
	for controllers in $hierarchies; do
		mkdir "/sys/fs/cgroup/${controllers#name=}"
		mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
	done
}

# The kubelet sets these for the whole machine, or refuses to start. It is shown files that hold what it wants.
cover_sysctls() {
	local setting
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		echo "${setting#*=}" >"/run/sysctl-${setting//\//-}"
		mount --bind "/run/sysctl-${setting//\//-}" "/proc/sys/${setting%=*}"
	done
}

if [ -z "${IN_CGROUPS:-}" ]; then
	enter_cgroups
	IN_CGROUPS=yes exec unshare --cgroup "$0" "$@"
fi
mount --make-rprivate /
mount -t proc proc /proc
mount_cgroups
mount -t tmpfs tmpfs /run
for folder in lib log; do
	mkdir "$folder"
	mount --bind "$folder" "/var/$folder"
done
cover_sysctls
mount --make-rshared /
echo "$name" >/proc/sys/kernel/hostname

read -r # the link is there
ip link set lo up
ip address add "$address/24" dev eth0
ip link set eth0 up
ip route add default via "${address%.*}.1"

containerd --config containerd.toml >containerd.log 2>&1 &
# A test that changes the kubelet's settings ends it, and it is started again.
while :; do
	[ ! -S /run/containerd/containerd.sock ] ||
		kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip "$address" >>kubelet.log 2>&1 || :
	sleep 0.1
done 2>/dev/null
