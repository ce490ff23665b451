apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:kube-apiserver-to-kubelet
rules:
- apiGroups: [""]
  resources: [nodes/proxy, nodes/stats, nodes/log, nodes/spec, nodes/metrics, nodes/configz, nodes/healthz, nodes/pods]
  verbs: ["*"]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:kube-apiserver
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-apiserver-to-kubelet"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: kubernetes}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: kube-system, name: cke-cluster-dns}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:cluster-dns
rules:
- apiGroups: [""]
  resources: [services, pods, namespaces]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:cluster-dns
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:cluster-dns"}
subjects:
- {kind: ServiceAccount, namespace: kube-system, name: cke-cluster-dns}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kube-system, name: cluster-dns}
data:
  Corefile: {{quote .Corefile}}
---
apiVersion: v1
kind: Service
metadata:
  namespace: kube-system
  name: cluster-dns
  labels: {cke.cybozu.com/appname: cluster-dns}
spec:
  clusterIP: {{quote .DNSAddress}}
  selector: {cke.cybozu.com/appname: cluster-dns}
  ports:
  - {name: dns, port: 53, targetPort: 1053, protocol: UDP}
  - {name: dns-tcp, port: 53, targetPort: 1053, protocol: TCP}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: kube-system
  name: cluster-dns
  labels: {cke.cybozu.com/appname: cluster-dns}
spec:
  replicas: {{.DNSReplicas}}
  selector:
    matchLabels: {cke.cybozu.com/appname: cluster-dns}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 1}
  template:
    metadata:
      labels: {cke.cybozu.com/appname: cluster-dns, k8s-app: coredns}
      annotations: {prometheus.io/port: "9153"}
    spec:
      serviceAccountName: cke-cluster-dns
      priorityClassName: system-cluster-critical
      dnsPolicy: Default
      tolerations:
      - {key: node-role.kubernetes.io/master, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: kubernetes.io/e2e-evict-taint-key, operator: Exists}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {cke.cybozu.com/appname: cluster-dns}
      topologySpreadConstraints:
      - topologyKey: topology.kubernetes.io/zone
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {cke.cybozu.com/appname: cluster-dns}
      containers:
      - name: coredns
        image: {{quote .DNSImage}}
        imagePullPolicy: {{print .DNSPullPolicy | quote}}
        terminationMessagePolicy: FallbackToLogsOnError
        args: [-conf, /etc/coredns/Corefile]
        env:
        - name: NODE_IP
          valueFrom:
            fieldRef: {apiVersion: v1, fieldPath: status.hostIP}
        ports:
        - {name: dns, containerPort: 1053, protocol: UDP}
        - {name: dns-tcp, containerPort: 1053, protocol: TCP}
        - {name: metrics, containerPort: 9153, protocol: TCP}
        resources:
          requests: {cpu: 50m, memory: 250Mi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
{{- if .DNSImageIsPulled}}
          # CoreDNS' own images may name their user, and their program cannot start without its file capability.
          runAsUser: 65532
          capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
{{- else}}
          capabilities: {drop: [ALL]}
{{- end}}
          seccompProfile: {type: RuntimeDefault}
        readinessProbe:
          httpGet: {path: /ready, port: 8181}
          periodSeconds: 1
          timeoutSeconds: 3
          failureThreshold: 5
        livenessProbe:
          httpGet: {path: /health, port: 8080}
          initialDelaySeconds: 60
          timeoutSeconds: 5
          failureThreshold: 5
        volumeMounts:
        - {name: config-volume, mountPath: /etc/coredns, readOnly: true}
      volumes:
      - name: config-volume
        configMap: {name: cluster-dns}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {namespace: kube-system, name: cluster-dns-pdb}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {cke.cybozu.com/appname: cluster-dns}
---
apiVersion: v1
kind: Service
metadata: {namespace: kube-system, name: cke-etcd}
spec:
  clusterIP: None
  ports:
  - {port: 2379, protocol: TCP}
---
apiVersion: v1
kind: Endpoints
metadata:
  namespace: kube-system
  name: cke-etcd
  labels: {endpointslice.kubernetes.io/skip-mirror: "true"}
subsets:
- addresses:
{{- range .EtcdAddresses}}
  - ip: {{quote .}}
{{- end}}
{{- with .WithdrawnEtcdAddresses}}
  notReadyAddresses:
{{- range .}}
  - ip: {{quote .}}
{{- end}}
{{- end}}
  ports:
  - {port: 2379, protocol: TCP}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  namespace: kube-system
  name: cke-etcd
  labels: {endpointslice.kubernetes.io/managed-by: cke.cybozu.com, kubernetes.io/service-name: cke-etcd}
addressType: {{quote .AddressType}}
endpoints:
{{- range .EtcdAddresses}}
- addresses: [{{quote .}}]
  conditions: {ready: true}
{{- end}}
{{- range .WithdrawnEtcdAddresses}}
- addresses: [{{quote .}}]
  conditions: {ready: false}
{{- end}}
ports:
- {name: "", port: 2379, protocol: TCP}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cke-listed-nodes
spec:
  policyName: cke-listed-nodes
  validationActions: [Deny]
