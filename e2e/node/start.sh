#!/bin/bash
# All that the guest runs. When this ends, so does the guest. See disk.py for what else is in its folder.
set -eu
export PATH=/usr/sbin:/usr/bin
cd /node
. ./addresses

mount --make-rshared /
mount -t cgroup2 cgroup2 /sys/fs/cgroup
modprobe --all virtio_net virtio_rng overlay br_netfilter nf_conntrack
echo guest >/proc/sys/kernel/hostname
echo 1 | tee /proc/sys/net/ipv4/ip_forward /proc/sys/net/ipv6/conf/all/forwarding >/dev/null
echo 0 | tee /proc/sys/net/ipv6/conf/{default,eth0}/accept_dad >/dev/null
ip link set lo up
ip link set eth0 up
ip address add "$GUEST/$PREFIX" dev eth0
ip route add default via "$HOST"

containerd --config containerd.toml &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
for archive in images/*.tar; do
    files=${archive%.tar}
    ctr --timeout 5m --connect-timeout 5m --namespace k8s.io images import "$archive"
    layer=$(dirname /var/lib/containerd/*.overlayfs/snapshots/*/fs/"${files##*/}")
    rm -r "$layer"
    mv "$files" "$layer"
done

./kube-proxy --kubeconfig kubeconfig --cluster-cidr "$PODS" --bind-address "$GUEST" &
./kubelet --kubeconfig kubeconfig --config kubelet.yaml --node-ip "$GUEST" &
wait -n
