#!/bin/bash
# Runs in the guest, and makes it the cluster's node.
set -euo pipefail
modprobe nf_conntrack
sysctl -qw net.ipv4.ip_forward=1
systemctl start containerd
for image in /var/lib/images/*.tar; do ctr --namespace k8s.io images import "$image"; done

config=--kubeconfig=/etc/kubernetes/kubeconfig
systemd-run --unit kubelet -p Restart=always kubelet $config --config /etc/kubernetes/kubelet.yaml --node-ip 192.0.2.50
systemd-run --unit kube-proxy -p Restart=always kube-proxy $config --cluster-cidr 192.0.2.64/26
