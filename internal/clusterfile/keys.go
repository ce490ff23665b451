package clusterfile

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/yamlfile"
)

// component describes a program that takes a config.
type component struct {
	config    reflect.Type
	onUnknown string // what it does with a key that it does not know
}

var kubelet = &component{reflect.TypeFor[kubeletv1beta1.KubeletConfiguration](), "the kubelet will ignore it or refuse to start"}

var components = map[reflect.Type]*component{
	reflect.TypeFor[slipway.GroupKubeletParams](): kubelet,
	reflect.TypeFor[slipway.KubeletParams]():      kubelet,
	reflect.TypeFor[slipway.ProxyParams]():        {reflect.TypeFor[proxyv1alpha1.KubeProxyConfiguration](), "kube-proxy will ignore it or refuse to start"},
	reflect.TypeFor[slipway.SchedulerParams]():    {reflect.TypeFor[schedulerv1.KubeSchedulerConfiguration](), "kube-scheduler will refuse to start"},
}

// retiredKeys says what to do about each key of an older CKE.
var retiredKeys = map[string]string{
	"pod_subnet":  "use pod_network.subnet, or set the range in your CNI plugin",
	"etcd_backup": "take snapshots with etcdctl from a timer or CronJob of your own",

	"reboot.command": "use reboot.reboot_command and reboot.boot_check_command",

	"options.kubelet.domain":                     "use options.kubelet.config.clusterDomain",
	"options.kubelet.allow_swap":                 "use options.kubelet.config.failSwapOn, which means the opposite",
	"options.kubelet.cgroup_driver":              "use options.kubelet.config.cgroupDriver",
	"options.kubelet.container_log_max_size":     "use options.kubelet.config.containerLogMaxSize",
	"options.kubelet.container_log_max_files":    "use options.kubelet.config.containerLogMaxFiles",
	"options.kubelet.container_runtime":          "the runtime is whatever answers at options.kubelet.cri_endpoint",
	"options.kubelet.container_runtime_endpoint": "use options.kubelet.cri_endpoint",

	"options.kube-scheduler.extenders":  "use options.kube-scheduler.config.extenders",
	"options.kube-scheduler.predicates": "use options.kube-scheduler.config.profiles",
	"options.kube-scheduler.priorities": "use options.kube-scheduler.config.profiles",
}

// synonyms are keys that people guess, and that spelling alone would not lead from.
var synonyms = map[string]string{
	"success_timeout_seconds": "success_command_timeout",
	"kube-apiserver":          "kube-api",
	"apiserver":               "kube-api",
	"ip":                      "address",
	"host":                    "address",
	"name":                    "hostname",
	"master":                  "control_plane",
}

// schema holds the JSON keys of a struct.
type schema struct {
	fields map[string]reflect.Type
	keys   yamlfile.Keys
}

func (d *decoder) schemaOf(t reflect.Type) *schema {
	if s := d.schemas[t]; s != nil {
		return s
	}
	s := &schema{fields: map[string]reflect.Type{}}
	s.add(t)
	s.keys = yamlfile.NewKeys(slices.Collect(maps.Keys(s.fields)))
	d.schemas[t] = s
	return s
}

func (s *schema) add(t reflect.Type) {
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			s.add(field.Type)
			continue
		case name == "-" || !field.IsExported():
			continue
		case name == "":
			name = field.Name
		}
		s.fields[name] = field.Type
	}
}

// suggest returns the known key that was most likely meant, or "".
func (s *schema) suggest(key string) string {
	if name := synonyms[strings.ToLower(key)]; s.fields[name] != nil {
		return name
	}
	return s.keys.Nearest(key)
}

// unknownKey warns of the key of p, which the struct type t at parent lacks.
func (d *decoder) unknownKey(p yamlfile.Pair, t reflect.Type, parent place) {
	const mostSuggestions = 1000 // they are slow, and nobody reads further
	at := parent.field(p.Name)
	if advice, retired := retiredKeys[strings.ToLower(at.path)]; retired {
		d.warnings = append(d.warnings, d.problem(p.Key, at, "this key of an older CKE is ignored; %s", advice))
		return
	}
	suggestion := ""
	if len(d.warnings) < mostSuggestions {
		suggestion = d.schemaOf(t).suggest(p.Name)
	}
	if parent.path == "" && (strings.HasPrefix(p.Name, "x-") || p.Value.Anchor != "" && suggestion == "") {
		return // it only holds anchors
	}
	message := "unknown key, ignored"
	if at.component != nil {
		message = "unknown key, passed on as written: " + at.component.onUnknown
	}
	if suggestion != "" {
		message += "; did you mean " + suggestion + "?"
	}
	d.warnings = append(d.warnings, d.problem(p.Key, at, "%s", message))
}
