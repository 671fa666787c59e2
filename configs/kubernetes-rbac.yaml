# What a tier master needs to run tasks, or a pool's nodes, as pods in the namespace tasktier.
# Apply it with: kubectl apply -f configs/kubernetes-rbac.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: tasktier
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tasktier
  namespace: tasktier
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tasktier
  namespace: tasktier
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A secret carries a task's inputs and upstream results, or a node's token.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tasktier
  namespace: tasktier
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tasktier}
subjects:
  - {kind: ServiceAccount, name: tasktier, namespace: tasktier}
---
# The rest lets a leaf measure the cluster. A pool needs none of it, nor a leaf that sets kubernetes.cpu.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tasktier-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tasktier-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tasktier-nodes}
subjects:
  - {kind: ServiceAccount, name: tasktier, namespace: tasktier}
