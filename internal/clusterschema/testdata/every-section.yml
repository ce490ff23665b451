# A valid file with each kind of value. The tests put other values in each place.
name: demo
service_subnet: 10.96.0.0/16
nodes:
  - address: 192.0.2.1
    hostname: cp1
    user: ops
    control_plane: true
    management_state: Managed
    labels: {tier: batch}
    taints: [{key: a, value: b, effect: NoSchedule, timeAdded: "2030-01-02T15:04:05Z"}]
    ssh: {host: gate, port: 22, key_file: /key}
kubernetes_version: "1.35"
pod_network: {subnet: 10.244.0.0/16, node_prefix_length: 24}
dns_servers: [192.0.2.53]
ssh: {port: 22, config_files: [/config], bastion: {host: gate, port: 22}}
artifacts: {mirror: "https://mirror.example", delivery: pull, push_limit_mbps: 5}
logging: {level: 2, vmodule: a=1}
certificates: {lifetime: 90d}
backup: {schedule: "@daily", keep: 3, s3: {endpoint: "https://s3.example", bucket: backups, credential: s3}}
http_proxy: {url: "http://proxy.example:3128"}
registries: [{host: docker.io, mirrors: [{url: "https://mirror.example"}]}]
image_pull_spec: registry.example/slipway
image_pull_policy: Always
images: {pause: {image_pull_spec: "registry.example/pause:1", image_pull_policy: Never}}
sabakan: {replace_control_plane_after_seconds: 60}
trusted_rest_mappings: [{group: a.example, version: v1, kind: A, resource: as}]
node_groups:
  - {name: batch, match_labels: {tier: batch}, kubelet: {config: {apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration}}}
reboot:
  max_concurrent_reboots: 1
  eviction_timeout_seconds: 1
  command_timeout_seconds: 1
  evict_retries: 1
  protected_namespaces: {matchExpressions: [{key: a, operator: Exists}]}
repair:
  repair_procedures:
    - machine_types: [ipmi]
      repair_operations: [{operation: down, health_check_command: [check], repair_steps: [{repair_command: [mend], watch_seconds: 1}]}]
  auto_repair: {operation: down, machine_type: ipmi, after_seconds: 1, max_failed_nodes: 1}
options:
  etcd:
    extra_binds: [{source: /a, destination: /b, propagation: shared, selinux_label: z}]
    extra_files: [{path: /f, content: text, mode: "0644"}]
  kube-api:
    oidc: [{issuer_url: "https://id.example", audiences: [kubernetes]}]
  kube-proxy:
    config: {apiVersion: kubeproxy.config.k8s.io/v1alpha1, kind: KubeProxyConfiguration, mode: ipvs, clientConnection: {qps: 1.5}}
  kube-scheduler:
    config:
      apiVersion: kubescheduler.config.k8s.io/v1
      kind: KubeSchedulerConfiguration
      profiles: [{pluginConfig: [{name: a, args: {any: thing}}]}]
      extenders: [{tlsConfig: {caData: YQ==}}]
  kubelet:
    config:
      apiVersion: kubelet.config.k8s.io/v1beta1
      kind: KubeletConfiguration
      syncFrequency: 1m
      featureGates: {A: true}
      kubeReserved: {cpu: "1"}
      reservedMemory: [{numaNode: 0, limits: {memory: 1Gi}}]
      logging: {flushFrequency: 5s, options: {json: {infoBufferSize: 1Ki}}}
