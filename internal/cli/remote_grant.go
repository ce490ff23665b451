package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

// grant holds the paths of this machine that the control host may use for one command.
type grant struct{ read, write []string }

func (g grant) allows(path string, write bool) bool {
	if write {
		return slices.Contains(g.write, path)
	}
	return slices.Contains(g.read, path)
}

// grantFor gives a command line the files that it needs. One that cannot be parsed gets none, and the control host says why.
func grantFor(root *cobra.Command, args []string) grant {
	c, rest, err := root.Find(args)
	if err != nil || c.ParseFlags(rest) != nil || c.ValidateArgs(c.Flags().Args()) != nil {
		return grant{}
	}
	flags, operands := c.Flags(), c.Flags().Args()
	switch commandName(c) {
	case "apply", "preflight", "plan", "cluster set", "resource set", "resource delete", "store import", "etcd restore", "vault config", "vault ssh-privkey",
		"sabakan set-template", "sabakan set-variables", "auto-repair set-variables", "bundle import":
		return grant{read: filesAmong(operands...)}
	case "ca set", "sync":
		return grant{read: filesAmong(operands[1])}
	case "reboot-queue add":
		if len(operands) == 1 {
			return grant{read: filesAmong(operands...)}
		}
	case "wait":
		files, _ := flags.GetStringArray("filename") // The flag exists.
		return grant{read: filesAmong(files...)}
	case "images":
		return grant{read: filesAmong(flags.Lookup("filename").Value.String())}
	case "images export":
		return grant{read: filesAmong(flags.Lookup("filename").Value.String()), write: filesAmong(operands...)}
	case "bundle create": // It reads what it would replace.
		return grant{read: filesAmong(operands[0], flags.Lookup("cluster").Value.String()), write: filesAmong(operands...)}
	case "vault init":
		return grant{read: filesAmong(flags.Lookup("cacert").Value.String())}
	case "store export": // It reads what it would replace.
		return grant{read: filesAmong(operands...), write: filesAmong(operands...)}
	case "backup list", "backup verify":
		return grant{read: filesAmong(append(operands, flags.Lookup("cacert").Value.String())...)}
	case "backup get": // It looks whether its target exists.
		return grant{read: filesAmong(append(operands, flags.Lookup("cacert").Value.String())...), write: filesAmong(operands[1])}
	case "backup key", "support-bundle":
		return grant{read: filesAmong(operands...), write: filesAmong(operands...)}
	case "etcd issue":
		return etcdGrant(c, operands[0])
	case "etcd root-issue":
		return etcdGrant(c, "root")
	}
	return grant{}
}

func filesAmong(words ...string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "" || word == standardStream })
}

func etcdGrant(c *cobra.Command, user string) grant {
	if c.Flags().Lookup("output").Value.String() != "file" || !namesEtcdFiles(user) {
		return grant{}
	}
	ca, certificate, key := etcdFiles(user)
	return grant{write: []string{ca, certificate, key}}
}
