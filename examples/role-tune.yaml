# The least that `kubectl zentune tune` needs, in the namespace where trials run:
#   kubectl apply -n TEAM -f examples/role-tune.yaml
#   kubectl create rolebinding zentune -n TEAM --role zentune --user YOU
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
  - apiGroups: [trainer.kubeflow.org] # a ClusterTrainingRuntime needs a ClusterRole: see docs/trainjob.md
    resources: [trainingruntimes]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
