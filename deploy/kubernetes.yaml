# The platform, with its apps in pods beside it. Set the image in both places, apply this, and add:
#   kubectl -n onceward create secret generic onceward --from-literal=ONCEWARD_ADMIN_KEY=... \
#     --from-literal=ONCEWARD_SECRET_KEY=... --from-literal=ONCEWARD_DATABASE_URL=postgresql://...
apiVersion: v1
kind: Namespace
metadata:
  name: onceward
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: onceward, namespace: onceward}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: onceward, namespace: onceward}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [create, patch, deletecollection]}
  - {apiGroups: [""], resources: [services, secrets], verbs: [create, patch, deletecollection]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create, patch, deletecollection]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: onceward, namespace: onceward}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: onceward}
subjects: [{kind: ServiceAccount, name: onceward, namespace: onceward}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: onceward, namespace: onceward}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: onceward}
  template:
    metadata:
      labels: {app.kubernetes.io/name: onceward}
    spec:
      serviceAccountName: onceward
      enableServiceLinks: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: platform
          image: onceward:0.1.0
          command: [onceward-platform, serve, --host=0.0.0.0, --data=/tmp/data, --sandbox=kubernetes]
          envFrom: [{secretRef: {name: onceward}}]
          env:
            - {name: ONCEWARD_IMAGE, value: "onceward:0.1.0"}
            - {name: ONCEWARD_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
          ports: [{name: http, containerPort: 8800}]
          readinessProbe: {httpGet: {path: /readyz, port: http}}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          volumeMounts: [{name: scratch, mountPath: /tmp}]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes: [{name: scratch, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: onceward, namespace: onceward}
spec:
  selector: {app.kubernetes.io/name: onceward}
  ports: [{name: http, port: 80, targetPort: http}]
