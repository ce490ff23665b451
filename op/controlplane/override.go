package controlplane

import (
	"slices"
	"strings"

	"github.com/slipway-k8s/slipway"
)

// OwnEncryption names the setting by which the API servers encrypt with the user's keys and not Slipway's, or is empty.
func OwnEncryption(c *slipway.Cluster) string {
	return Override(c, []string{"--encryption-provider-config"}, EncryptionFile)
}

// Override names the setting that gives the API servers one of the flags or files, or is empty.
func Override(c *slipway.Cluster, flags []string, files ...string) string {
	for _, flag := range flags {
		if len(FlagValues(c, flag)) > 0 {
			return "extra_args give the API servers another " + flag
		}
	}
	for _, f := range c.Options.APIServer.ExtraFiles {
		if slices.Contains(files, f.Path) {
			return "extra_files give the API servers another " + f.Path
		}
	}
	return ""
}

// FlagValues returns the values that extra_args give to a flag of the API servers. Kubernetes takes underscores in its name too.
func FlagValues(c *slipway.Cluster, flag string) (values []string) {
	args := c.Options.APIServer.Args()
	for i, arg := range args {
		switch name, value, joined := strings.Cut(arg, "="); {
		case strings.ReplaceAll(name, "_", "-") != flag:
		case joined:
			values = append(values, value)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}
