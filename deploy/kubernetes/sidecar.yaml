# sqlweir beside an agent, which reaches it at 127.0.0.1:6033 and never gets the database's password.
# Set the two images, the database's address and the policy, and make the secret:
#   kubectl create secret generic sqlweir --from-file=db-password --from-file=db-ca.pem \
#     --from-file=ana-password --from-literal=signing-key="$(openssl rand -hex 32)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: sqlweir
data:
  sqlweir.toml: |
    [server]
    # The MySQL and HTTP listeners stay on loopback. Probes and scrapers come from outside the pod.
    admin = "0.0.0.0:6081"
    state = "/var/lib/sqlweir/state"
    audit = "stdout"
    signing_key_env = "SQLWEIR_KEY"
    reload = "watch"

    [sources.main]
    url = "mysql://sqlweir@db.example.com:3306"
    password_file = "/run/sqlweir/db-password"
    tls_ca = "/run/sqlweir/db-ca.pem"

    [tables."shop.orders"]
    tenant = "tenant_id"

    [roles.analyst.tables."shop.orders"]
    public = ["id", "status", "total"]

    [users.ana]
    role = "analyst"
    tenant = "acme"
    password_file = "/run/sqlweir/ana-password"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: agent
        sqlweir: sidecar
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6081"
    spec:
      automountServiceAccountToken: false
      securityContext:
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # With this restartPolicy it is a sidecar: ready before the agent starts, and stopped after it has ended.
        - name: sqlweir
          restartPolicy: Always
          image: registry.example.com/sqlweir:0.1.0
          env:
            - name: SQLWEIR_KEY
              valueFrom:
                secretKeyRef: {name: sqlweir, key: signing-key}
          ports:
            - {name: sqlweir-admin, containerPort: 6081}
          startupProbe:
            httpGet: {path: /readyz, port: 6081}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: 6081}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: 6081}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            # Whole folders: a file that is mounted with subPath is never updated.
            - {name: sqlweir-config, mountPath: /etc/sqlweir, readOnly: true}
            - {name: sqlweir-secrets, mountPath: /run/sqlweir, readOnly: true}
            - {name: sqlweir-scratch, mountPath: /var/lib/sqlweir, subPath: lib}
            - {name: sqlweir-scratch, mountPath: /tmp, subPath: tmp}
      containers:
        - name: agent
          image: registry.example.com/agent:1.0.0
          env:
            - {name: MYSQL_HOST, value: 127.0.0.1}
            - {name: MYSQL_PORT, value: "6033"}
            - {name: MYSQL_USER, value: ana}
            - name: MYSQL_PASSWORD
              valueFrom:
                secretKeyRef: {name: sqlweir, key: ana-password}
      volumes:
        - name: sqlweir-config
          configMap: {name: sqlweir}
        - name: sqlweir-secrets
          secret: {secretName: sqlweir, defaultMode: 288}  # 0440
        - name: sqlweir-scratch
          emptyDir: {}
