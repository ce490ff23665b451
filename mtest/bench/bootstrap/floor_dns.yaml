# /api/v1/namespaces/kube-system/serviceaccounts
metadata: {name: $NAME}
---
# /apis/rbac.authorization.k8s.io/v1/clusterroles
metadata: {name: $NAME}
rules:
- {apiGroups: ["", discovery.k8s.io], resources: [services, namespaces, endpointslices], verbs: [list, watch]}
---
# /apis/rbac.authorization.k8s.io/v1/clusterrolebindings
metadata: {name: $NAME}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: $NAME}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: $NAME}]
---
# /api/v1/namespaces/kube-system/configmaps
metadata: {name: $NAME}
data:
  Corefile: |
    .:1053 {
        errors
        ready
        kubernetes cluster.local
    }
---
# /api/v1/namespaces/kube-system/services
metadata: {name: $NAME}
spec:
  clusterIP: $ADDRESS
  selector: {app: $NAME}
  ports: [{port: 53, targetPort: 1053, protocol: UDP}]
---
# /apis/apps/v1/namespaces/kube-system/deployments
metadata: {name: $NAME}
spec:
  replicas: 2
  selector:
    matchLabels: {app: $NAME}
  template:
    metadata:
      labels: {app: $NAME}
    spec:
      serviceAccountName: $NAME
      dnsPolicy: Default
      containers:
      - name: coredns
        image: $IMAGE
        imagePullPolicy: Never
        args: [-conf, /etc/coredns/Corefile]
        readinessProbe:
          httpGet: {path: /ready, port: 8181}
          periodSeconds: 1
        volumeMounts: [{name: config, mountPath: /etc/coredns}]
      volumes: [{name: config, configMap: {name: $NAME}}]
