package slipway

import (
	"encoding/json"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	proxyv1alpha1 "k8s.io/kube-proxy/config/v1alpha1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"
)

func (v *validator) schedulerConfig(raw ComponentConfig) {
	v.config("options.kube-scheduler.config", raw, new(schedulerv1.KubeSchedulerConfiguration),
		metav1.TypeMeta{APIVersion: schedulerv1.SchemeGroupVersion.String(), Kind: "KubeSchedulerConfiguration"})
}

func (v *validator) proxyConfig(raw ComponentConfig) {
	const at = "options.kube-proxy.config"
	var config proxyv1alpha1.KubeProxyConfiguration
	v.config(at, raw, &config,
		metav1.TypeMeta{APIVersion: proxyv1alpha1.SchemeGroupVersion.String(), Kind: "KubeProxyConfiguration"})
	v.oneOf(at+".mode", string(config.Mode), "iptables", "ipvs", "nftables")
}

func (v *validator) kubeletConfig(at string, raw ComponentConfig) {
	var config kubeletv1beta1.KubeletConfiguration
	v.config(at, raw, &config,
		metav1.TypeMeta{APIVersion: kubeletv1beta1.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"})
	if config.ClusterDomain != "" {
		v.dnsName(at+".clusterDomain", config.ClusterDomain)
	}
}

// config decodes raw into upstream, a pointer to the component's own type.
func (v *validator) config(at string, raw ComponentConfig, upstream any, want metav1.TypeMeta) {
	if len(raw) == 0 {
		return
	}
	err := json.Unmarshal(raw, upstream)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		v.fail(at+"."+wrong.Field, "must be of type %s, not %s", wrong.Type, wrong.Value)
	} else if err != nil {
		v.fail(at, "%v", err)
	}
	if raw.text("apiVersion") != want.APIVersion {
		v.fail(at+".apiVersion", "must be %s", want.APIVersion)
	}
	if raw.text("kind") != want.Kind {
		v.fail(at+".kind", "must be %s", want.Kind)
	}
}

func (v *validator) audit(p APIServerParams) {
	const at = "options.kube-api.audit_log_policy"
	var policy map[string]json.RawMessage
	switch {
	case p.AuditLogPolicy == "":
		if p.AuditLogEnabled {
			v.fail(at, "is required when audit_log_enabled is true")
		}
	case yaml.Unmarshal([]byte(p.AuditLogPolicy), &policy) != nil || len(policy) == 0:
		v.fail(at, "must be the text of an audit Policy: a YAML mapping, in a block after |")
	}
	if p.AuditLogPath != "" && p.AuditLogPath != "-" {
		v.absolutePath("options.kube-api.audit_log_path", p.AuditLogPath)
	}
}

func (v *validator) cniConfFile(f CNIConfFile) {
	const at = "options.kubelet.cni_conf_file"
	if f.Name == "" {
		if f.Content != "" {
			v.fail(at+".name", "is required when content is set")
		}
		return
	}
	v.fileName(at+".name", f.Name)
	var config struct {
		Name    string `json:"name"`
		Type    string `json:"type"`
		Plugins []struct {
			Type string `json:"type"`
		} `json:"plugins"`
	}
	switch err := json.Unmarshal([]byte(f.Content), &config); {
	case err != nil:
		v.fail(at+".content", "must be a CNI configuration in JSON: %v", err)
	case !strings.HasSuffix(f.Name, ".conflist"):
		if config.Type == "" {
			v.fail(at+".content", `needs a "type"; for a list of plugins, end the name in .conflist`)
		}
	case config.Name == "" || len(config.Plugins) == 0:
		v.fail(at+".content", `needs a "name" and "plugins", since the file's name ends in .conflist`)
	default:
		for i, plugin := range config.Plugins {
			if plugin.Type == "" {
				v.fail(at+".content", `plugins[%d] needs a "type"`, i)
			}
		}
	}
}
