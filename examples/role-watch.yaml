# The rights that `kubectl zentune watch` needs. Bind them to whoever runs it:
#   one namespace:  kubectl create rolebinding zentune-watch -n NS --clusterrole zentune-watch --user NAME
#   with -A:        kubectl create clusterrolebinding zentune-watch --clusterrole zentune-watch --user NAME
# A rule's submit_namespace needs the first binding there too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zentune-watch
rules:
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [trainer.kubeflow.org] # only for rules with `kinds: [TrainJob]`
    resources: [trainjobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [trainer.kubeflow.org] # a ClusterTrainingRuntime can be read only with a cluster-wide binding
    resources: [trainingruntimes, clustertrainingruntimes]
    verbs: [get]
  - apiGroups: [batch] # this and the other kinds only for rules whose `kinds` names them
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
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""] # to tell owners the outcome, and to see why a pod does not start
    resources: [events]
    verbs: [create, list, watch]
  - apiGroups: [""] # only for wait_resources
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
---
# Optional, for wait_resources. Without it, trials wait for quota alone.
#   kubectl create clusterrolebinding zentune-capacity --clusterrole zentune-capacity --user NAME
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: zentune-capacity
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
