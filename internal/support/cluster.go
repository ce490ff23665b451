package support

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/redact"
	"github.com/slipway-k8s/slipway/internal/service"
)

// AddCluster adds the cluster file, without the values that SecretsOf lists, and without the arguments of its commands.
func (b *Bundle) AddCluster(c *slipway.Cluster) {
	const path = "cluster.yml"
	shown, err := recode(c, func(text string) string { return text })
	if err == nil {
		hideInCluster(shown)
		shown, err = recode(shown, b.cleanJSON)
	}
	var text []byte
	if err == nil {
		text, err = clusterfile.Marshal(shown)
	}
	if b.Miss(path, err); err == nil {
		b.add(path, b.printable(string(text)))
	}
}

func recode(c *slipway.Cluster, edit func(string) string) (*slipway.Cluster, error) {
	text, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	var edited slipway.Cluster
	return &edited, json.Unmarshal([]byte(edit(string(text))), &edited)
}

// extras is what the user adds to one component. It shares its maps and slices with the cluster.
type extras struct {
	args  *[]string
	env   map[string]string
	files []slipway.ExtraFile
}

func (e extras) words() []string { return slipway.ServiceParams{ExtraArgs: *e.args}.Args() }

func extrasOf(c *slipway.Cluster) (all []extras) {
	o := &c.Options
	for _, p := range []*slipway.ServiceParams{
		&o.Etcd.ServiceParams, &o.Rivers, &o.EtcdRivers, &o.APIServer.ServiceParams, &o.ControllerManager,
		&o.Scheduler.ServiceParams, &o.Proxy.ServiceParams, &o.Kubelet.ServiceParams, &o.Containerd, &o.NodeDNS,
	} {
		all = append(all, extras{&p.ExtraArgs, p.ExtraEnv, p.ExtraFiles})
	}
	for i := range c.NodeGroups {
		for _, p := range []*slipway.GroupParams{&c.NodeGroups[i].Kubelet.GroupParams, &c.NodeGroups[i].Containerd} {
			all = append(all, extras{&p.ExtraArgs, p.ExtraEnv, p.ExtraFiles})
		}
	}
	return all
}

func commandsOf(c *slipway.Cluster) [][]string {
	commands := [][]string{c.Reboot.RebootCommand, c.Reboot.BootCheckCommand}
	for _, procedure := range c.Repair.RepairProcedures {
		for _, o := range procedure.RepairOperations {
			commands = append(commands, o.HealthCheckCommand, o.SuccessCommand)
			for _, step := range o.RepairSteps {
				commands = append(commands, step.RepairCommand)
			}
		}
	}
	return commands
}

func kubeletConfigsOf(c *slipway.Cluster) []*slipway.ComponentConfig {
	configs := []*slipway.ComponentConfig{&c.Options.Kubelet.Config}
	for i := range c.NodeGroups {
		configs = append(configs, &c.NodeGroups[i].Kubelet.Config)
	}
	return configs
}

// hideInCluster goes by the place of a value, and so also hides one that is too short to search for.
func hideInCluster(c *slipway.Cluster) {
	for _, e := range extrasOf(c) {
		words := e.words()
		for i, value := range service.SecretArgs(slices.Clone(words)) {
			words[i] = strings.TrimSuffix(words[i], value) + redact.Mark
			*e.args = words
		}
		for name := range e.env {
			e.env[name] = redact.Mark
		}
		for i := range e.files {
			e.files[i].Content = redact.Mark
		}
	}
	// Any argument of an unknown program may be a password.
	for _, command := range commandsOf(c) {
		for i := 1; i < len(command); i++ {
			command[i] = redact.Mark
		}
	}
	for _, config := range kubeletConfigsOf(c) {
		var fields map[string]json.RawMessage
		if json.Unmarshal(*config, &fields) == nil && fields["staticPodURLHeader"] != nil {
			fields["staticPodURLHeader"], _ = json.Marshal(redact.Mark)
			*config, _ = json.Marshal(fields) // Its parts were JSON a moment ago.
		}
	}
}
