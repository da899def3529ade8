# `watch`, unattended: it tunes the PyTorchJobs of one namespace that have the label `zentune: auto`.
# Build an image as docs/guides/watch.md says, put its name below, and then:
#   kubectl apply -n TEAM -f examples/watch-deployment.yaml
#   kubectl logs -n TEAM deploy/zentune-watch -f
#   kubectl exec -n TEAM deploy/zentune-watch -- kubectl-zentune list
apiVersion: v1
kind: ServiceAccount
metadata:
  name: zentune-watch
---
# All that these rules need. role-watch.yaml has the rights for other kinds, -A and wait_resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zentune-watch
rules:
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""] # to tell owners the outcome, and to see why a pod does not start
    resources: [events]
    verbs: [create, list, watch]
  - apiGroups: [""] # to read the scripts and config files that jobs mount
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: zentune-watch
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: zentune-watch}
subjects:
  - {kind: ServiceAccount, name: zentune-watch}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: zentune-watch
data:
  rules.yaml: |
    scheduler:
      max_concurrent_tuning: 2
    tuning_rules:
      - job_filter: {labels: {zentune: auto}}
        tuning_config: {auto: true, budget: 1h, reuse: 7d}
---
# The queue, the studies and their logs. They are SQLite files, so prefer a block volume to a shared one.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: zentune-watch
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zentune-watch
spec:
  replicas: 1
  strategy: {type: Recreate} # a state folder has one watcher
  selector:
    matchLabels: {app: zentune-watch}
  template:
    metadata:
      labels: {app: zentune-watch}
    spec:
      serviceAccountName: zentune-watch
      terminationGracePeriodSeconds: 10 # it need not wait for a trial, which the next pod adopts
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: kubectl-zentune:latest # yours
          command: [kubectl-zentune]
          args: [watch, --config, /etc/zentune/rules.yaml]
          env:
            - {name: ZENTUNE_HOME, value: /state/zentune}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: rules, mountPath: /etc/zentune, readOnly: true}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: zentune-watch}
        - name: rules
          configMap: {name: zentune-watch}
