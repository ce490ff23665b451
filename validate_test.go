package slipway

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func validCluster() *Cluster {
	return &Cluster{
		Name:          "test",
		ServiceSubnet: "10.96.0.0/16",
		Nodes: []Node{
			{Address: "192.0.2.1", Hostname: "cp1", User: "ops", ControlPlane: true},
			{Address: "192.0.2.2", User: "ops"},
		},
		PodNetwork: &PodNetwork{Subnet: "10.244.0.0/16"},
		Repair: Repair{RepairProcedures: []RepairProcedure{{
			MachineTypes: []string{"plain"},
			RepairOperations: []RepairOperation{{
				Operation:          "unhealthy",
				RepairSteps:        []RepairStep{{RepairCommand: []string{"true"}}},
				HealthCheckCommand: []string{"true"},
			}},
		}}},
	}
}

func TestValidate(t *testing.T) {
	const (
		proxy   = `{"apiVersion":"kubeproxy.config.k8s.io/v1alpha1","kind":"KubeProxyConfiguration",`
		kubelet = `{"apiVersion":"kubelet.config.k8s.io/v1beta1","kind":"KubeletConfiguration",`
		op      = "repair.repair_procedures[0].repair_operations[0]"
	)
	operation := func(c *Cluster) *RepairOperation { return &c.Repair.RepairProcedures[0].RepairOperations[0] }
	cni := func(name, content string) func(*Cluster) {
		return func(c *Cluster) { c.PodNetwork, c.Options.Kubelet.CNIConfFile = nil, CNIConfFile{name, content} }
	}
	file := func(path, mode string) func(*Cluster) {
		return func(c *Cluster) { c.Options.Etcd.ExtraFiles = []ExtraFile{{Path: path, Mode: mode}} }
	}
	// Each case gives exactly one error, or none where path is empty.
	for _, tc := range []struct {
		path, message string
		change        func(*Cluster)
	}{
		{"", "", func(*Cluster) {}},
		{"name", "required", func(c *Cluster) { c.Name = " " }},
		{"name", "control character", func(c *Cluster) { c.Name = "a\nb" }},
		{"nodes", "at least one control plane", func(c *Cluster) { c.Nodes[0].ControlPlane = false }},
		{"nodes[1].address", "already used by nodes[0].address", func(c *Cluster) { c.Nodes[1].Address = "192.0.2.1" }},
		{"nodes[1].address", "leading zeros", func(c *Cluster) { c.Nodes[1].Address = "192.0.2.02" }},
		{"nodes[1].address", "IPv6", func(c *Cluster) { c.Nodes[1].Address = "2001:db8::1" }},
		{"nodes[1].address", "as 192.0.2.2", func(c *Cluster) { c.Nodes[1].Address = "::ffff:192.0.2.2" }},
		{"nodes[1].address", "one machine", func(c *Cluster) { c.Nodes[1].Address = "0.0.0.0" }},
		{"nodes[1].address", "inside service_subnet", func(c *Cluster) { c.Nodes[1].Address = "10.96.0.5" }},
		{"nodes[1].address", "inside pod_network", func(c *Cluster) { c.Nodes[1].Address = "10.244.0.5" }},
		{"nodes[1].hostname", "already used", func(c *Cluster) { c.Nodes[1].Hostname = "192.0.2.1" }},
		{"nodes[1].hostname", "192.0.2.1 and 192.0.2.2 each need a name", func(c *Cluster) { c.Nodes[1].Hostname = "cp1" }},
		{"nodes[1].hostname", "DNS name", func(c *Cluster) { c.Nodes[1].Hostname = "Web_1" }},
		{"", "", func(c *Cluster) { c.Nodes[1].Hostname = "192.0.2.2" }},
		{"nodes[1].user", "login", func(c *Cluster) { c.Nodes[1].User = "-o" }},
		{"nodes[1].labels[a b]", "valid key", func(c *Cluster) { c.Nodes[1].Labels = map[string]string{"a b": ""} }},
		{"nodes[1].labels[a]", "valid value", func(c *Cluster) { c.Nodes[1].Labels = map[string]string{"a": "x y"} }},
		{"", "", func(c *Cluster) { c.Nodes[1].Annotations = map[string]string{"Example.com/a": "x y"} }},
		{"nodes[1].annotations", "larger", func(c *Cluster) { c.Nodes[1].Annotations = map[string]string{"a": strings.Repeat("x", 1<<18)} }},
		{"nodes[1].taints[0].effect", "required", func(c *Cluster) { c.Nodes[1].Taints = []corev1.Taint{{Key: "a"}} }},
		{"nodes[1].management_state", "Managed, Unmanaged, Removed", func(c *Cluster) { c.Nodes[1].ManagementState = "Gone" }},
		{"control_plane_tolerations[0]", "valid key", func(c *Cluster) { c.ControlPlaneTolerations = []string{"a/b/c"} }},
		{"service_subnet", "/12 to /28", func(c *Cluster) { c.ServiceSubnet = "10.96.0.0/29" }},
		{"service_subnet", "/12 to /28", func(c *Cluster) { c.ServiceSubnet = "10.96.0.0/11" }},
		{"", "", func(c *Cluster) { c.ServiceSubnet = "10.96.0.0/12" }},
		{"", "", func(c *Cluster) { c.ServiceSubnet = "10.96.0.0/28" }},
		{"service_subnet", "write 10.96.0.0/16", func(c *Cluster) { c.ServiceSubnet = "10.96.0.1/16" }},
		{"pod_network.subnet", "overlaps", func(c *Cluster) { c.PodNetwork.Subnet = "10.0.0.0/8" }},
		{"pod_network.subnet", "too small", func(c *Cluster) { c.PodNetwork.Subnet = "10.244.0.0/24" }},
		{"pod_network.subnet", "too small", func(c *Cluster) { c.PodNetwork.Subnet = "10.244.0.0/25" }},
		{"", "", func(c *Cluster) { c.PodNetwork.Subnet = "10.244.0.0/23" }},
		{"pod_network.node_prefix_length", "8 to 28", func(c *Cluster) { c.PodNetwork.NodePrefixLength = 31 }},
		{"pod_network", "cni_conf_file", func(c *Cluster) { c.Options.Kubelet.CNIConfFile = CNIConfFile{"a.conf", `{"type":"bridge"}`} }},
		{"dns_servers[0]", "without a port", func(c *Cluster) { c.DNSServers = []string{"192.0.2.53:53"} }},
		{"dns_clients[1]", "not an IP address", func(c *Cluster) { c.DNSClients = []string{"::/0", "any"} }},
		{"dns_clients[1]", "write 192.0.2.0/24", func(c *Cluster) { c.DNSClients = []string{"192.0.2.7", "192.0.2.7/24"} }},
		{"dns_service", "namespace/name", func(c *Cluster) { c.DNSService = "unbound" }},
		{"api_endpoint", "https://", func(c *Cluster) { c.APIEndpoint = "http://example.com" }},
		{"api_endpoint", "port", func(c *Cluster) { c.APIEndpoint = "example.com:0" }},
		{"", "", func(c *Cluster) { c.APIEndpoint = "[2001:db8::1]:6443" }},
		{"api_endpoint", "IP address", func(c *Cluster) { c.APIEndpoint = "192.0.2" }},
		{"kubernetes_version", "1.34 to 1.37", func(c *Cluster) { c.KubernetesVersion = "1.33.9" }},
		{"kubernetes_version", "1.34 to 1.37", func(c *Cluster) { c.KubernetesVersion = "1.38" }},
		{"kubernetes_version", "such as", func(c *Cluster) { c.KubernetesVersion = "latest" }},
		{"", "", func(c *Cluster) { c.KubernetesVersion = "1.37.0" }},
		{"artifacts", "not both", func(c *Cluster) { c.Artifacts = Artifacts{Mirror: "https://example.com", Directory: "/srv"} }},
		{"artifacts.mirror", "no user or password", func(c *Cluster) { c.Artifacts.Mirror = "https://ops:12/34@mirror.example" }},
		{"artifacts.mirror", "URL", func(c *Cluster) { c.Artifacts.Mirror = "/srv" }},
		{"", "", func(c *Cluster) {
			c.Artifacts = Artifacts{Mirror: "https://mirror.example", Credential: "mirror", Delivery: DeliveryPull, PushLimitMbps: 1}
		}},
		{"artifacts.ca", "PEM", func(c *Cluster) { c.Artifacts = Artifacts{Mirror: "https://mirror.example", CA: "ca.pem"} }},
		{"artifacts.ca", "plain HTTP", func(c *Cluster) { c.Artifacts = Artifacts{Mirror: "http://mirror.example", CA: "ca.pem"} }},
		{"artifacts.credential", "only for a mirror", func(c *Cluster) { c.Artifacts.Credential = "mirror" }},
		{"artifacts.delivery", "needs artifacts.mirror", func(c *Cluster) { c.Artifacts.Delivery = DeliveryPull }},
		{"artifacts.delivery", "neither", func(c *Cluster) { c.Artifacts.Delivery = "mirror" }},
		{"artifacts.push_limit_mbps", "at least 1", func(c *Cluster) { c.Artifacts.PushLimitMbps = -1 }},
		{"ssh.port", "port", func(c *Cluster) { c.SSH.Port = 65536 }},
		{"logging.level", "0 to 10", func(c *Cluster) { c.Logging.Level = new(-1) }},
		{"options.kubelet.logging.vmodule", "pattern=level", func(c *Cluster) { c.Options.Kubelet.Logging.VModule = "a=1,b" }},
		{"", "", func(c *Cluster) { c.Options.Kubelet.Logging = Logging{new(0), "a=1,kube*=4"} }},
		{"options.etcd.logging", "extra_args", func(c *Cluster) { c.Options.Etcd.Logging.Level = new(0) }},
		{"options.etcd.extra_args", "--wal-dir cannot be set", func(c *Cluster) { c.Options.Etcd.ExtraArgs = []string{"--wal-dir /fast"} }},
		{"options.etcd.extra_env[ETCD_WAL_DIR]", "mount or link", func(c *Cluster) { c.Options.Etcd.ExtraEnv = map[string]string{"ETCD_WAL_DIR": "/fast"} }},
		{"options.kube-api.extra_args", "--authentication-config", func(c *Cluster) {
			c.Options.APIServer.ExtraArgs = []string{"--anonymous-auth=false --authentication-config=/a"}
		}},
		{"reboot.topology_key", "", func(c *Cluster) { c.Reboot.TopologyKey = "not a key" }},
		{"repair.auto_repair", "no procedure for the machine type", func(c *Cluster) { c.Repair.AutoRepair = &AutoRepair{MachineType: "unknown"} }},
		{"options.etcd.volume_name", "plain file name", func(c *Cluster) { c.Options.Etcd.VolumeName = ".." }},
		{"options.etcd.volume_name", "starts with", func(c *Cluster) { c.Options.Etcd.VolumeName = ".data" }},
		{"options.etcd.volume_name", "at most 128", func(c *Cluster) { c.Options.Etcd.VolumeName = strings.Repeat("a", 129) }},
		{"options.rivers.extra_args[0]", "never closed", func(c *Cluster) { c.Options.Rivers.ExtraArgs = []string{"--a='secret"} }},
		{"options.rivers.extra_args[0]", "NUL", func(c *Cluster) { c.Options.Rivers.ExtraArgs = []string{"secret\x00"} }},
		{"options.node-dns.extra_env[1A]", "name", func(c *Cluster) { c.Options.NodeDNS.ExtraEnv = map[string]string{"1A": "secret"} }},
		{"options.etcd.extra_files[0].path", `as "/b"`, file("/a/../b", "")},
		{"options.etcd.extra_files[0].path", "absolute", file("a", "")},
		{"options.etcd.extra_files[0].mode", "octal", file("/a", "4755")},
		{"options.etcd.extra_files[0].mode", "-r---w----", file("/a", "420")},
		{"", "", file("/a", "0440")},
		{"options.rivers.extra_files[0].path", "also written by options.etcd", func(c *Cluster) {
			c.Options.Etcd.ExtraFiles = []ExtraFile{{Path: "/a"}}
			c.Options.Rivers.ExtraFiles = []ExtraFile{{Path: "/a", Content: "secret"}}
		}},
		{"options.etcd.extra_binds[1].destination", "already used", func(c *Cluster) {
			c.Options.Etcd.ExtraBinds = []Mount{{Source: "/a", Destination: "/c"}, {Source: "/b", Destination: "/c"}}
		}},
		{"options.etcd.extra_binds[0].source", "quotation mark", func(c *Cluster) { c.Options.Etcd.ExtraBinds = []Mount{{Source: "/it's", Destination: "/b"}} }},
		{"options.etcd.extra_binds[0].destination", "quotation mark", func(c *Cluster) { c.Options.Etcd.ExtraBinds = []Mount{{Source: "/a", Destination: `/"b"`}} }},
		{"", "", func(c *Cluster) { c.Options.Etcd.ExtraBinds = []Mount{{Source: "/it's", Destination: "/it's"}} }},
		{"options.kubelet.extra_binds[0].destination", "must equal", func(c *Cluster) { c.Options.Kubelet.ExtraBinds = []Mount{{Source: "/a", Destination: "/b"}} }},
		{"options.containerd.extra_binds[0].destination", "must equal", func(c *Cluster) { c.Options.Containerd.ExtraBinds = []Mount{{Source: "/a", Destination: "/b"}} }},
		{"options.kube-api.audit_log_policy", "required", func(c *Cluster) { c.Options.APIServer.AuditLogEnabled = true }},
		{"options.kube-api.audit_log_policy", "mapping", func(c *Cluster) { c.Options.APIServer.AuditLogPolicy = "/etc/policy.yaml" }},
		{"", "", func(c *Cluster) { c.Options.Proxy.Config = ComponentConfig(proxy + `"mode":"nftables"}`) }},
		{"options.kube-proxy.config.mode", "nftables", func(c *Cluster) { c.Options.Proxy.Config = ComponentConfig(proxy + `"mode":"userspace"}`) }},
		{"options.kubelet.config.maxPods", "int32", func(c *Cluster) { c.Options.Kubelet.Config = ComponentConfig(kubelet + `"maxPods":"many"}`) }},
		{"options.kubelet.config.clusterDomain", "DNS name", func(c *Cluster) { c.Options.Kubelet.Config = ComponentConfig(kubelet + `"clusterDomain":"a_b"}`) }},
		{"options.kube-scheduler.config.apiVersion", "kubescheduler.config.k8s.io/v1", func(c *Cluster) {
			c.Options.Scheduler.Config = ComponentConfig(`{"kind":"KubeSchedulerConfiguration"}`)
		}},
		{"options.kubelet.cri_endpoint", "absolute", func(c *Cluster) { c.Options.Kubelet.CRIEndpoint = "tcp://example.com" }},
		{"options.kubelet.cni_conf_file.name", "required", cni("", "{}")},
		{"options.kubelet.cni_conf_file.content", "JSON", cni("a.conf", "")},
		{"options.kubelet.cni_conf_file.content", "plugins", cni("a.conflist", `{"type":"bridge"}`)},
		{"", "", cni("a.conflist", `{"name":"a","plugins":[{"type":"bridge"}]}`)},
		{"reboot.max_concurrent_reboots", "at least 1", func(c *Cluster) { c.Reboot.MaxConcurrentReboots = new(0) }},
		{"reboot.protected_job_pods.matchExpressions[0].values", "at least one", func(c *Cluster) {
			c.Reboot.ProtectedJobPods = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "In"}}}
		}},
		{op + ".health_check_command", "at least one", func(c *Cluster) { operation(c).HealthCheckCommand = nil }},
		{op + ".repair_steps[0].watch_seconds", "at least 0", func(c *Cluster) { operation(c).RepairSteps[0].WatchSeconds = new(-1) }},
		{"repair.repair_procedures[1].machine_types[0]", "already used", func(c *Cluster) { c.Repair.RepairProcedures = slices.Repeat(c.Repair.RepairProcedures, 2) }},
		{"allowed_namespaces[1]", "one namespace", func(c *Cluster) { c.AllowedNamespaces = []string{"shop", "team-*"} }},
		{"allowed_namespaces[1]", "already used", func(c *Cluster) { c.AllowedNamespaces = []string{"shop", "shop"} }},
		{"trusted_rest_mappings[1]", "already used", func(c *Cluster) {
			c.TrustedRESTMappings = slices.Repeat([]TrustedRESTMapping{{Version: "v1", Kind: "A", Resource: "as"}}, 2)
		}},
	} {
		t.Run(tc.path+" "+tc.message, func(t *testing.T) {
			c := validCluster()
			tc.change(c)
			err := c.Validate()
			if tc.path == "" {
				if err != nil {
					t.Fatal(err)
				}
				return
			}
			errs, _ := errors.AsType[FieldErrors](err)
			if len(errs) != 1 || errs[0].Path != tc.path || !strings.Contains(errs[0].Message, tc.message) {
				t.Fatalf("got %v", err)
			}
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("the message quotes a secret: %v", err)
			}
		})
	}
}

func TestValidateReportsEverything(t *testing.T) {
	const want = "name: is required\n" +
		"nodes: needs at least one control plane; set control_plane: true on a node\n" +
		"service_subnet: is required"
	if err := new(Cluster).Validate(); err == nil || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestLoginInTheMirrorIsRefused(t *testing.T) {
	for _, mirror := range []string{"https://ops:hunter2@mirror.example", "https://hunter2@mirror.example", "https://ops:hunter2#@mirror.example"} {
		c := validCluster()
		c.Artifacts = Artifacts{Mirror: mirror}
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), "ckecli credential set") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", mirror, err)
		}
	}
}

func TestEvenControlPlanesOnlyWarn(t *testing.T) {
	c := validCluster()
	if warnings := c.Warnings(); len(warnings) != 0 {
		t.Errorf("one control plane: %v", warnings)
	}
	c.Nodes[1].ControlPlane = true
	if warnings, err := c.Warnings(), c.Validate(); len(warnings) != 1 || err != nil {
		t.Errorf("two control planes: warnings %v, error %v", warnings, err)
	}
}
