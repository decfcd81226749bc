apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: systemd
authentication:
  anonymous: {enabled: false}
  webhook: {enabled: false}
  x509: {clientCAFile: /etc/kubernetes/ca.pem}
authorization: {mode: AlwaysAllow}
# The guest's processor is emulated.
runtimeRequestTimeout: 10m
localStorageCapacityIsolation: false
