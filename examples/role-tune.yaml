# The least that `kubectl zentune tune` needs, in the namespace where trials run:
#   kubectl apply -n TEAM -f examples/role-tune.yaml
#   kubectl create rolebinding zentune -n TEAM --role zentune --user YOU
# Leave out the kinds of job that you do not tune.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: zentune
rules:
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [trainer.kubeflow.org] # a ClusterTrainingRuntime needs a ClusterRole: see docs/reference/cluster.md
    resources: [trainingruntimes]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""] # only for an Indexed Job whose pods meet by name: each trial owns a headless Service
    resources: [services]
    verbs: [create]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [kubeflow.org]
    resources: [mpijobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [ray.io]
    resources: [rayjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [kueue.x-k8s.io] # optional: to see why a queue holds a trial
    resources: [workloads]
    verbs: [list]
  - apiGroups: [scheduling.volcano.sh] # optional: the same, under Volcano
    resources: [podgroups]
    verbs: [get]
  - apiGroups: [resource.k8s.io] # optional: to count the GPUs of a device claim
    resources: [resourceclaimtemplates]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
