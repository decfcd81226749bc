# The policy that the init container and the CronJob share, and the network that it describes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: probe-policy
data:
  policy.toml: |
    profile = "container"
    user = "1000"

    [network]
    allow = ["api.anthropic.com:443"]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agent-sandbox
spec:
  podSelector:
    matchLabels:
      sandbox: agent
  policyTypes: [Ingress, Egress]
  # Only the proxy, which passes the allowed names. Its Service has a fixed address, so the pod needs no DNS.
  egress:
    - to:
        - podSelector:
            matchLabels:
              app: egress-proxy
      ports:
        - port: 3128
