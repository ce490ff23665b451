package main

import (
	"fmt"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/defaults"
)

const (
	ipv4Pattern   = `((25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])\.){3}(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])`
	ipv6Pattern   = `[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*`
	subnetPattern = `\s*(` + ipv4Pattern + `|` + ipv6Pattern + `)/[0-9]{1,3}\s*`
)

var (
	address      = syntax{`^(` + ipv4Pattern + `|\[?` + ipv6Pattern + `\]?)?$`, "an IP address such as 192.0.2.1, without a port"}
	subnets      = syntax{`^` + subnetPattern + `(,` + subnetPattern + `)?$`, "a subnet such as 10.96.0.0/16, or one of each family with a comma between them"}
	dnsName      = syntax{`^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$`, "a DNS name in lower case"}
	absolutePath = syntax{`^/`, "an absolute path"}
	version      = syntax{`^(v?1\.[0-9]+(\.[0-9]+)?)?$`, "a version such as 1.35 or 1.35.4"}
	lifetime     = syntax{`^([0-9]+d|` + durationPattern + `)?$`, "a time such as 90d, 12h or 30m"}

	zero, one, highestPort = new(0), new(1), new(65535)
)

// enums are the values of a type, wherever it is used.
var enums = map[reflect.Type][]string{
	reflect.TypeFor[slipway.ManagementState](): {string(slipway.Managed), string(slipway.Unmanaged), string(slipway.Removed)},
	reflect.TypeFor[slipway.Delivery]():        {string(slipway.DeliveryPush), string(slipway.DeliveryPull)},
	reflect.TypeFor[corev1.PullPolicy]():       {string(corev1.PullAlways), string(corev1.PullIfNotPresent), string(corev1.PullNever)},
}

// configRules are for the top-level keys of each component's config.
var configRules = map[reflect.Type]map[string]rule{
	reflect.TypeFor[kubeletv1beta1.KubeletConfiguration](): {
		"apiVersion": exactly(kubeletv1beta1.SchemeGroupVersion.String()), "kind": exactly("KubeletConfiguration"),
	},
	reflect.TypeFor[schedulerv1.KubeSchedulerConfiguration](): {
		"apiVersion": exactly(schedulerv1.SchemeGroupVersion.String()), "kind": exactly("KubeSchedulerConfiguration"),
	},
	reflect.TypeFor[proxyv1alpha1.KubeProxyConfiguration](): {
		"apiVersion": exactly(proxyv1alpha1.SchemeGroupVersion.String()), "kind": exactly("KubeProxyConfiguration"),
		"mode": {oneOf: []string{"iptables", "ipvs", "nftables"}},
	},
}

func exactly(word string) rule { return rule{required: true, oneOf: []string{word}} }

// Rules that several keys share.
var (
	extraArgs       = rule{text: "Arguments that follow the built-in ones. Each is split into words as a shell would, but nothing is expanded."}
	extraEnv        = rule{text: "Environment variables."}
	keyFile         = rule{text: "A private key to log in with, on the controller's host."}
	kubeletConfig   = rule{text: "The keys of a KubeletConfiguration that you want to change, with its apiVersion and kind."}
	evictionTimeout = rule{text: "The time limit of a drain.", preset: defaults.EvictionSeconds, least: one}
	evictRetries    = rule{text: "Further tries when a disruption budget refuses. If unset, it is tried until the time limit.", least: zero}
	retryInterval   = rule{text: "Seconds between tries.", least: zero}
	commandRetries  = rule{text: "Further tries of the command.", least: zero}
	repairTimeout   = rule{text: "The command's time limit in seconds, or 0 for none.", preset: defaults.RepairCommandSeconds, least: zero}
	protectedSpaces = rule{text: "Selects the namespaces whose disruption budgets always hold; by default all."}
	protectedJobs   = rule{text: "Selects the pods of Jobs that block a drain; by default all."}
)

// rules are by the name of a struct and one of its keys.
var rules = map[string]rule{
	"Cluster.name":                      {text: "The cluster's name, also in kubeconfigs. It cannot change.", required: true},
	"Cluster.nodes":                     {text: "The machines. At least one is a control plane.", required: true},
	"Cluster.taint_control_plane":       {text: "Makes pods prefer the workers, by the taint cke.cybozu.com/master:PreferNoSchedule."},
	"Cluster.control_plane_tolerations": {text: "Keys of taints that do not keep a worker from an inventory from becoming a control plane."},
	"Cluster.service_subnet":            {text: "The range for Services, or one of each family with a comma between them. It cannot change.", required: true, syntax: subnets},
	"Cluster.dns_servers":               {text: "Addresses of the resolvers for names outside the cluster; by default each node's own."},
	"Cluster.dns_service":               {text: "The namespace/name of a Service that takes the place of dns_servers."},
	"Cluster.kubernetes_version":        {text: "A minor (1.35) or a release (1.35.4). If unset, the first apply picks the newest, and the cluster stays on it.", syntax: version, mayBeBare: true},
	"Cluster.pod_network":               {text: "The built-in pod network. Leave it out to bring your own CNI plugin."},
	"Cluster.backup":                    {text: "Scheduled backups of etcd and the store. Set either folder or s3."},

	"Node.address":           {text: "The machine's IP address.", syntax: address},
	"Node.secondary_address": {syntax: address},
	"Node.hostname":          {text: "The Node's name in Kubernetes; by default its address.", syntax: dnsName, mayBeBare: true},
	"Node.user":              {text: "The SSH login: root, or one with sudo and no password."},
	"Node.control_plane":     {text: "Also runs etcd, the API server, the controller manager and the scheduler here."},
	"Node.annotations":       {text: "Annotations to set on the Node."},
	"Node.labels":            {text: "Labels to set on the Node."},
	"Node.taints":            {text: "Taints to set on the Node."},

	"Taint.key":       {text: "The taint's key.", required: true},
	"Taint.value":     {text: "The taint's value."},
	"Taint.effect":    {text: "What befalls pods that do not tolerate it.", required: true, oneOf: []string{"NoSchedule", "PreferNoSchedule", "NoExecute"}},
	"Taint.timeAdded": {text: "When the taint was added. Leave it out."},

	"PodNetwork.subnet":                  {text: "The range for pods, in each family of service_subnet and in the same order. It cannot change.", required: true, syntax: subnets},
	"PodNetwork.node_prefix_length":      {text: "The prefix length of each node's IPv4 share.", preset: defaults.NodePrefixLength, least: zero, most: new(28)},
	"PodNetwork.node_prefix_length_ipv6": {text: "The prefix length of each node's IPv6 share.", preset: defaults.NodePrefixLengthIPv6, least: zero, most: new(124)},

	"SSH.port":              {text: "The nodes' SSH port; by default that of ssh_config, or 22.", least: zero, most: highestPort},
	"SSH.key_files":         {text: "Private keys to log in with, beside the cluster's own."},
	"SSH.known_hosts_files": {text: "Files of trusted host keys."},
	"SSH.strict_host_keys":  {text: "Refuses an unknown host, rather than pin its key at first contact."},
	"NodeSSH.port":          {text: "This node's SSH port.", least: zero, most: highestPort},
	"NodeSSH.key_file":      keyFile,
	"Bastion.user":          {text: "The login; by default that of ssh_config, or your own name."},
	"Bastion.port":          {text: "The bastion's SSH port.", least: zero, most: highestPort},
	"Bastion.key_file":      keyFile,

	"Artifacts.mirror":          {text: "An HTTP or HTTPS URL to get programs from."},
	"Artifacts.directory":       {text: "A folder on the controller's host to get programs from."},
	"Artifacts.delivery":        {text: "Whether the controller pushes programs over SSH, or nodes pull them from the mirror.", preset: slipway.DeliveryPush},
	"Artifacts.push_limit_mbps": {least: zero},

	"Logging.level":   {text: "The flag --v.", least: zero, most: new(10)},
	"Logging.vmodule": {text: "Levels for single source files, such as reflector=4,kubelet*=2."},

	"Certificates.lifetime": {preset: fmt.Sprintf("%dd", defaults.CertificateLifetimeDays), syntax: lifetime},

	"Backup.schedule":     {preset: defaults.BackupSchedule},
	"Backup.keep":         {preset: defaults.BackupsKept, least: one},
	"BackupS3.endpoint":   {required: true},
	"BackupS3.bucket":     {text: "The name of a bucket that exists.", required: true},
	"BackupS3.prefix":     {text: "The folder in the bucket."},
	"BackupS3.credential": {required: true},

	"HTTPProxy.url":       {required: true},
	"Registry.host":       {required: true},
	"Registry.plain_http": {text: "The registry itself has no TLS."},
	"RegistryMirror.url":  {text: "The mirror's http:// or https:// URL.", required: true},

	"Sabakan.spare_node_taint_key":                {text: "Workers with this taint are the first to become control planes."},
	"Sabakan.replace_control_plane_after_seconds": {least: one},

	"TrustedRESTMapping.group":      {text: "The API group, or empty for the core group."},
	"TrustedRESTMapping.version":    {text: "The API version.", required: true},
	"TrustedRESTMapping.kind":       {text: "The kind.", required: true},
	"TrustedRESTMapping.resource":   {text: "The kind's plural, as in the API's paths.", required: true},
	"TrustedRESTMapping.namespaced": {text: "Whether its objects are in namespaces."},

	"Options.rivers":                  {text: "Settings of each node's proxy to the API servers."},
	"Options.etcd-rivers":             {text: "Settings of each control plane's proxy to etcd."},
	"Options.kube-controller-manager": {text: "Settings of kube-controller-manager."},
	"Options.containerd":              {text: "Settings of containerd, on nodes with no runtime of their own."},
	"Options.node-dns":                {text: "Settings of each node's DNS cache."},

	"ServiceParams.extra_args": extraArgs,
	"ServiceParams.extra_env":  extraEnv,

	"Mount.source":        {text: "The path on the host.", required: true, syntax: absolutePath},
	"Mount.destination":   {text: "Where the component sees it.", required: true, syntax: absolutePath},
	"Mount.read_only":     {text: "Keeps the component from writing to destination, where the paths differ."},
	"Mount.propagation":   {text: "CKE's setting for Docker. It has no effect.", oneOf: []string{"shared", "slave", "private", "rshared", "rslave", "rprivate"}},
	"Mount.selinux_label": {text: "CKE's setting for Docker. It has no effect.", oneOf: []string{"z", "Z"}},

	"ExtraFile.path":    {text: "The file's path on the node.", required: true, syntax: absolutePath},
	"ExtraFile.content": {text: "The file's text. It is stored in clear."},
	"ExtraFile.mode":    {preset: fmt.Sprintf("%04o", defaults.ExtraFileMode)},

	"EtcdParams.volume_name":            {text: "The name of the folder with etcd's data. It cannot change.", preset: slipway.DefaultEtcdVolumeName},
	"APIServerParams.audit_log_enabled": {text: "Writes an audit log. It needs audit_log_policy."},
	"APIServerParams.audit_log_policy":  {text: "The text of the audit Policy, in a block after |."},
	"APIServerParams.audit_log_path":    {text: "The log's absolute path; by default standard output."},
	"SchedulerParams.config":            {text: "The keys of a KubeSchedulerConfiguration that you want to change, with its apiVersion and kind."},
	"ProxyParams.config":                {text: "The keys of a KubeProxyConfiguration that you want to change, with its apiVersion and kind."},
	"ProxyParams.disable":               {text: "Runs no kube-proxy."},
	"KubeletParams.config":              kubeletConfig,
	"KubeletParams.boot_taints":         {text: "Taints that a Node gets when it registers and after a reboot. Slipway never lifts them."},
	"KubeletParams.cri_endpoint":        {text: "The container runtime's socket, as a path or unix:// URL. It cannot change.", preset: slipway.DefaultCRIEndpoint},
	"KubeletParams.in_place_update":     {text: "Restarts kubelets when their settings change. With false, the change waits until a kubelet stops or its node reboots."},
	"CNIConfFile.name":                  {text: "The file's name. That of a list of plugins ends in .conflist."},
	"CNIConfFile.content":               {text: "The CNI configuration, as JSON in a block after |."},

	"OIDCIssuer.issuer_url":      {text: "An https:// URL, exactly as in the tokens' iss claim.", required: true},
	"OIDCIssuer.audiences":       {required: true},
	"OIDCIssuer.username_claim":  {text: "The claim that names the user.", preset: defaults.UsernameClaim},
	"OIDCIssuer.username_prefix": {text: `Is put before the name, or is "-" for none. By default it is ISSUER_URL#, or none for the claim email.`},
	"OIDCIssuer.groups_claim":    {text: "The claim that lists the user's groups."},
	"OIDCIssuer.groups_prefix":   {text: "Is put before each group."},
	"OIDCIssuer.required_claims": {text: "Claims, with the text that each must have."},

	"NodeGroup.name":            {text: "The group's name: a unique DNS label.", required: true, syntax: dnsName, mayBeBare: true},
	"NodeGroup.match_labels":    {required: true},
	"NodeGroup.kubelet":         {text: "What the group adds to options.kubelet."},
	"NodeGroup.containerd":      {text: "What the group adds to options.containerd."},
	"GroupParams.extra_args":    extraArgs,
	"GroupParams.extra_env":     extraEnv,
	"GroupKubeletParams.config": kubeletConfig,

	"Reboot.reboot_command":           {text: "The words of a command that reboots a node; by default that is done over SSH."},
	"Reboot.boot_check_command":       {text: "The words of a command that tells whether a node is back; by default its boot ID does."},
	"Reboot.max_concurrent_reboots":   {text: "How many nodes reboot at a time.", preset: defaults.ConcurrentReboots, least: one},
	"Reboot.command_timeout_seconds":  {text: "The time limit of either command, or 0 for none.", preset: defaults.RebootCommandSeconds, least: zero},
	"Reboot.command_retries":          commandRetries,
	"Reboot.command_interval":         retryInterval,
	"Reboot.eviction_timeout_seconds": evictionTimeout,
	"Reboot.evict_retries":            evictRetries,
	"Reboot.evict_interval":           retryInterval,
	"Reboot.protected_namespaces":     protectedSpaces,
	"Reboot.protected_job_pods":       protectedJobs,

	"Repair.max_concurrent_repairs":   {text: "How many machines are repaired at a time.", preset: defaults.ConcurrentRepairs, least: one},
	"Repair.eviction_timeout_seconds": evictionTimeout,
	"Repair.evict_retries":            evictRetries,
	"Repair.evict_interval":           retryInterval,
	"Repair.protected_namespaces":     protectedSpaces,
	"Repair.protected_job_pods":       protectedJobs,

	"AutoRepair.operation":        {text: "The name of the repair.", required: true},
	"AutoRepair.machine_type":     {text: "The type of machine whose procedure has that repair.", required: true},
	"AutoRepair.after_seconds":    {text: "How long a node must be down.", preset: defaults.AutoRepairAfterSeconds, least: one},
	"AutoRepair.max_failed_nodes": {least: one},

	"RepairProcedure.machine_types":           {text: "The types of machine. Each may be in one procedure only.", required: true},
	"RepairProcedure.repair_operations":       {required: true},
	"RepairOperation.operation":               {text: "The repair's name.", required: true},
	"RepairOperation.repair_steps":            {required: true},
	"RepairOperation.health_check_command":    {text: "The words of a command that tells whether the machine is healthy.", required: true},
	"RepairOperation.command_timeout_seconds": repairTimeout,
	"RepairOperation.success_command":         {text: "The words of a command to run once the machine is healthy."},
	"RepairOperation.success_command_timeout": repairTimeout,
	"RepairStep.repair_command":               {text: "The words of a command that repairs the machine.", required: true},
	"RepairStep.command_timeout_seconds":      repairTimeout,
	"RepairStep.command_retries":              commandRetries,
	"RepairStep.command_interval":             retryInterval,
	"RepairStep.need_drain":                   {text: "Drains the node first."},
	"RepairStep.watch_seconds":                {text: "How long to wait for the machine to become healthy.", least: zero},

	"LabelSelector.matchLabels":         {text: "Labels that must all be there."},
	"LabelSelector.matchExpressions":    {text: "Requirements that must all hold."},
	"LabelSelectorRequirement.key":      {text: "A label's key.", required: true},
	"LabelSelectorRequirement.operator": {text: "How the label is tested.", required: true, oneOf: []string{"In", "NotIn", "Exists", "DoesNotExist"}},
	"LabelSelectorRequirement.values":   {text: "The values for In and NotIn."},
}
