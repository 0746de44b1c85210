# For the Prometheus Operator, which ignores the pod's annotations.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: sqlweir
spec:
  selector:
    matchLabels:
      sqlweir: sidecar
  podMetricsEndpoints:
    - port: sqlweir-admin
      relabelings:
        - {targetLabel: job, replacement: sqlweir}
