# Two Services whose servers are on the lab's host. The namespace admits only restricted pods.
apiVersion: v1
kind: Namespace
metadata:
  name: agents
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
---
apiVersion: v1
kind: Service
metadata: {name: egress-proxy}
spec: {clusterIP: 192.0.2.140, ports: [{port: 3128}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: egress-proxy, labels: {kubernetes.io/service-name: egress-proxy}}
addressType: IPv4
ports: [{name: "", port: 3128}]
endpoints: [{addresses: [192.0.2.1]}]
---
apiVersion: v1
kind: Service
metadata: {name: database}
spec: {clusterIP: 192.0.2.141, ports: [{port: 5432}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: database, labels: {kubernetes.io/service-name: database}}
addressType: IPv4
ports: [{name: "", port: 5432}]
endpoints: [{addresses: [192.0.2.1]}]
---
# A kubelet exits if its Node does not exist within two minutes, and on a busy machine it registers too late.
apiVersion: v1
kind: Node
metadata:
  name: guest
  labels: {kubernetes.io/hostname: guest, kubernetes.io/os: linux, kubernetes.io/arch: amd64}
