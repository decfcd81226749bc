#!/bin/bash
# Runs etcd and the control plane on the lab's host. Services get addresses in 192.0.2.128/25.
set -euo pipefail
cd /lab/cluster

etcd --data-dir etcd --unsafe-no-fsync &>etcd.log &
# Nothing here watches the node's health, so a busy machine cannot get the pods evicted.
kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address 192.0.2.1 \
  --tls-cert-file ca.pem --tls-private-key-file key.pem --token-auth-file tokens \
  --kubelet-client-certificate ca.pem --kubelet-client-key key.pem --kubelet-preferred-address-types InternalIP \
  --service-account-issuer https://cluster.test --service-account-key-file key.pem \
  --service-account-signing-key-file key.pem --service-cluster-ip-range 192.0.2.128/25 \
  --authorization-mode RBAC --disable-admission-plugins TaintNodesByCondition &
until curl -sf --cacert ca.pem -H 'Authorization: Bearer dummy' https://192.0.2.1:6443/readyz; do sleep 2; done

common=(--kubeconfig /root/.kube/config --leader-elect=false --secure-port 0)
kube-scheduler "${common[@]}" &>scheduler.log &
kube-controller-manager "${common[@]}" --root-ca-file ca.pem \
  --controllers deployment,replicaset,job,cronjob,serviceaccount,root-ca-cert-publisher &>controllers.log &
wait -n
