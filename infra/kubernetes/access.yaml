apiVersion: v1
kind: ServiceAccount
metadata:
  name: roigate
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: roigate
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, patch, delete]
  # A pod is deleted only if it has outlived its Job.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # To mask their values in logs. List each Secret that a job's `secrets` names.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [roigate-jobs]
    verbs: [get]
  # Only for `roigate check`.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    resourceNames: [roigate-jobs]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: roigate
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: roigate
subjects:
  - kind: ServiceAccount
    name: roigate
