# Audits a twin of the agent's pod every hour, so that a change to the cluster's network shows.
#
# Keep all but the command the same as in the agent's pod. The `sandbox` label brings the agent's
# NetworkPolicy. The `app` label differs, so that the agent's Services send nothing here.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: probe
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A failing verdict fails the Job, and is not tried again until it passes by luck.
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        metadata:
          labels:
            app: probe
            sandbox: agent
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          containers:
            - name: probe
              # The pod's log is the report: `kubectl logs job/NAME | probe render -`.
              command: [probe, --policy, /etc/probe/policy.toml, --report, json]
              image: agent:1.0
              workingDir: /workspace
              env:
                - name: https_proxy
                  value: http://$(EGRESS_PROXY_SERVICE_HOST):3128
                - name: PROBE_HOST
                  valueFrom:
                    fieldRef:
                      fieldPath: status.hostIP
              volumeMounts:
                - {name: workspace, mountPath: /workspace}
                - {name: policy, mountPath: /etc/probe, readOnly: true}
              resources:
                requests: {cpu: 250m, memory: 512Mi}
                limits: {cpu: "1", memory: 4Gi}
              securityContext:
                runAsNonRoot: true
                runAsUser: 1000
                runAsGroup: 1000
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
                seccompProfile: {type: RuntimeDefault}
          volumes:
            - {name: workspace, emptyDir: {}}
            - {name: policy, configMap: {name: probe-policy}}
