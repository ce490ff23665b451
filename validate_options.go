package slipway

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

func (v *validator) options(o *Options) {
	files := map[string]placedFile{}
	for _, c := range []struct {
		key        string
		params     ServiceParams
		klog       bool // takes --v and --vmodule
		hostMounts bool // must stay in the host's mount namespace
	}{
		{key: "etcd", params: o.Etcd.ServiceParams},
		{key: "rivers", params: o.Rivers},
		{key: "etcd-rivers", params: o.EtcdRivers},
		{key: "kube-api", params: o.APIServer.ServiceParams, klog: true},
		{key: "kube-controller-manager", params: o.ControllerManager, klog: true},
		{key: "kube-scheduler", params: o.Scheduler.ServiceParams, klog: true},
		{key: "kube-proxy", params: o.Proxy.ServiceParams, klog: true},
		{key: "kubelet", params: o.Kubelet.ServiceParams, klog: true, hostMounts: true},
		{key: "containerd", params: o.Containerd, hostMounts: true},
		{key: "node-dns", params: o.NodeDNS},
	} {
		at := "options." + c.key
		v.args(at+".extra_args", c.params.ExtraArgs)
		v.binds(at+".extra_binds", c.params.ExtraBinds, c.hostMounts)
		v.env(at+".extra_env", c.params.ExtraEnv)
		v.files(at+".extra_files", c.params.ExtraFiles, files)
		v.managementState(at+".management_state", c.params.ManagementState)
		if c.klog {
			v.logging(at+".logging", c.params.Logging)
		} else if c.params.Logging != (Logging{}) {
			v.fail(at+".logging", "%s does not take --v or --vmodule; put its own flag in extra_args", c.key)
		}
	}
	if name := o.Etcd.VolumeName; name != "" && !volumeName.MatchString(name) {
		v.fail("options.etcd.volume_name", "%q must be a plain file name of at most 128 letters, digits, '_', '.' and '-' that starts with neither '.' nor '-'", name)
	}
	v.reservedFlags(o)
	v.audit(o.APIServer)
	v.schedulerConfig(o.Scheduler.Config)
	v.proxyConfig(o.Proxy.Config)
	v.kubeletConfig("options.kubelet.config", o.Kubelet.Config)
	v.taints("options.kubelet.boot_taints", o.Kubelet.BootTaints)
	v.cniConfFile(o.Kubelet.CNIConfFile)
	v.absolutePath("options.kubelet.cri_endpoint", o.Kubelet.CRISocket())
}

func (v *validator) args(at string, args []string) {
	for i, arg := range args {
		v.noNUL(item(at, i), arg)
		if _, err := splitWords(arg); err != nil {
			v.fail(item(at, i), "%v", err)
		}
	}
}

// reservedFlags refuses the flags with which a service would run, and look lost or dead to Slipway.
func (v *validator) reservedFlags(o *Options) {
	const elsewhere = "Slipway must find etcd's data; mount or link your disk at /var/lib/slipway/volumes/VOLUME_NAME instead"
	for _, arg := range o.Etcd.Args() {
		if flag, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "="); strings.HasPrefix(arg, "-") && (flag == "data-dir" || flag == "wal-dir") {
			v.fail("options.etcd.extra_args", "--%s cannot be set: %s", flag, elsewhere)
		}
	}
	if _, set := o.Etcd.ExtraEnv["ETCD_WAL_DIR"]; set {
		v.fail(entry("options.etcd.extra_env", "ETCD_WAL_DIR"), "cannot be set: %s", elsewhere)
	}
}

func (v *validator) binds(at string, binds []Mount, hostMounts bool) {
	seen := firstUses{}
	for i, m := range binds {
		at := item(at, i)
		validSource := v.absolutePath(at+".source", m.Source)
		if v.absolutePath(at+".destination", m.Destination) {
			v.unique(at+".destination", m.Destination, seen)
			if validSource && hostMounts && m.Source != m.Destination {
				v.fail(at+".destination", "must equal source: this component sees the host's own files, so that volume mounts reach pods")
			}
		}
		if !hostMounts && m.Source != m.Destination {
			v.bindable(at+".source", m.Source)
			v.bindable(at+".destination", m.Destination)
		}
		v.oneOf(at+".propagation", m.Propagation, "shared", "slave", "private", "rshared", "rslave", "rprivate")
		v.oneOf(at+".selinux_label", m.SELinuxLabel, "z", "Z")
	}
}

// bindable refuses a path that systemd takes in a unit, only to fail at every start.
func (v *validator) bindable(at, name string) {
	if strings.ContainsAny(name, `"'`) {
		v.fail(at, "%q holds a quotation mark, which systemd cannot bind; use a path without one", name)
	}
}

// A node hides folders that start with a dot, so data in one would count as lost.
var volumeName = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

var envName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (v *validator) env(at string, env map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if !envName.MatchString(name) {
			v.fail(entry(at, name), "a variable's name has only letters, digits and '_', and does not start with a digit")
		}
		v.noNUL(entry(at, name), env[name])
	}
}

type placedFile struct {
	ExtraFile
	at string
}

// files checks one component's files. Components share a host, so those that
// name the same path must agree on it; placed holds the files seen so far.
func (v *validator) files(at string, files []ExtraFile, placed map[string]placedFile) {
	seen := firstUses{}
	for i, f := range files {
		at := item(at, i)
		if f.Mode != "" {
			v.mode(at+".mode", f.Mode)
		}
		if !v.absolutePath(at+".path", f.Path) || !v.unique(at+".path", f.Path, seen) {
			continue
		}
		if v.writers == nil {
			v.writers = map[string][]placedFile{}
		}
		v.writers[f.Path] = append(v.writers[f.Path], placedFile{f, at})
		switch other, found := placed[f.Path]; {
		case f.Path == "/":
			v.fail(at+".path", "must name a file")
		case !found:
			placed[f.Path] = placedFile{f, at}
		case other.Content != f.Content || other.FileMode() != f.FileMode():
			v.fail(at+".path", "%q is also written by %s, with another content or mode", f.Path, other.at)
		}
	}
}

func (v *validator) mode(at, text string) {
	mode, ok := parseMode(text)
	owner, group, others := mode>>6, mode>>3&7, mode&7
	switch {
	case !ok:
		v.fail(at, `%q is not an octal mode from "0400" to "0777"`, text)
	case owner&4 == 0 || (group|others)&^owner != 0:
		// Converters turn an unquoted 0644 into the decimal 420, which ends up here.
		v.fail(at, `%q means %s; write an octal mode such as "0644", which lets the owner read and do all that others can`, text, mode)
	}
}

var vmoduleItem = regexp.MustCompile(`^[A-Za-z0-9_.*?-]+=[0-9]{1,9}$`)

func (v *validator) logging(at string, l Logging) {
	const highestLevel = 10
	if l.Level != nil && (*l.Level < 0 || *l.Level > highestLevel) {
		v.fail(at+".level", "must be from 0 to %d, not %d", highestLevel, *l.Level)
	}
	if l.VModule == "" {
		return
	}
	for part := range strings.SplitSeq(l.VModule, ",") {
		if !vmoduleItem.MatchString(part) {
			v.fail(at+".vmodule", "%q is not pattern=level, as in reflector=4,kubelet*=2", part)
		}
	}
}
