# What muster needs from Kubernetes, for the service account muster in the
# namespace muster. Leave out the parts that you do not use.
---
# Inventories generated from the cluster's nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: muster-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: muster-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-nodes}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: muster}
---
# Slinky's resources, in their namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: muster-slinky, namespace: slurm}
rules:
  - {apiGroups: [slinky.slurm.net], resources: [controllers, accountings, restapis, tokens], verbs: [get, list]}
  - {apiGroups: [slinky.slurm.net], resources: [nodesets, loginsets], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  # To refuse a set that an autoscaler owns.
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list]}
  # Only for a hybrid cluster or a Token: name the Secrets of the Slurm key and of the JWT.
  # - {apiGroups: [""], resources: [secrets], resourceNames: [slurm-auth-slurm, muster-jwt-muster], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: muster-slinky, namespace: slurm}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-slinky}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: muster}
