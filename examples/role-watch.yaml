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
