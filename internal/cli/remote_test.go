package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// Under --host, a command that opens a path by itself would get the control host's file in place of the user's.
func TestCommandsUseTheUsersFiles(t *testing.T) {
	direct := regexp.MustCompile(`\b(os\.(Open|OpenFile|Create|ReadFile|WriteFile|ReadDir|Stat|MkdirAll)|atomicfile\.(Write|Create)|(clusterfile|manifest|syncset)\.Load\w*)\b`)
	// These mean files of the control host: the log, the key file, the state folder, the folders of backups and restores, and what cluster.yml names.
	exempt := []string{"remote.go", "cli.go", "store.go", "store_import.go", "store_recover.go", "etcd_backup.go", "etcd_workdir.go", "etcd_seed.go", "bundle.go"}
	// These never run there.
	exempt = append(exempt, "init.go", "init_hosts.go")
	names, err := filepath.Glob("*.go")
	testkit.Must(t, err)
	for _, name := range names {
		text, err := os.ReadFile(name)
		testkit.Must(t, err)
		if call := direct.Find(text); call != nil && !strings.HasSuffix(name, "_test.go") && !slices.Contains(exempt, name) {
			t.Errorf("%s uses %s; for a path that the user gives, use app.files", name, call)
		}
	}
}

func TestControlHostGetsOnlyWhatTheCommandNeeds(t *testing.T) {
	for line, want := range map[string]struct{ read, write string }{
		"wait node/w1 -f a.yml --filename=b=c.yml -fd.yml -f -":         {read: "a.yml b=c.yml d.yml"},
		"--config c.yml apply a.yml --state-dir=state --logfile my.log": {read: "a.yml"},
		"sync shop deploy":                       {read: "deploy"},
		"rq add nodes.txt":                       {read: "nodes.txt"},
		"rq add w1 w2":                           {},
		"--cacert=ca.pem vault init":             {read: "ca.pem"},
		"store export a.store --move-to b":       {read: "a.store", write: "a.store"},
		"store export -":                         {},
		"store export a.store --unknown":         {},
		"etcd issue app -o file":                 {write: "etcd-ca.crt etcd-app.crt etcd-app.key"},
		"etcd root-issue --output=file":          {write: "etcd-ca.crt etcd-root.crt etcd-root.key"},
		"etcd issue app":                         {},
		"etcd issue -o file":                     {},
		"etcd issue /../app -o file":             {},
		"etcd local-backup --dir backups":        {},
		"bundle create a.bundle --cluster c.yml": {read: "a.bundle c.yml", write: "a.bundle"},
		"bundle import a.bundle":                 {read: "a.bundle"},
		"images export a.tar -f c.yml":           {read: "c.yml", write: "a.tar"},
		"support-bundle a.tar.gz --node w1":      {read: "a.tar.gz", write: "a.tar.gz"},
		"ssh cp1 -- cat notes.txt":               {},
		"status":                                 {},
	} {
		g := grantFor(new(app).rootCommand(), strings.Fields(line))
		for _, path := range slices.Concat(strings.Fields(line+" "+want.read+" "+want.write), g.read, g.write, []string{"", "etcd-root.key"}) {
			for write, paths := range map[bool]string{false: want.read, true: want.write} {
				if allowed := slices.Contains(strings.Fields(paths), path); g.allows(path, write) != allowed {
					t.Errorf("%s: %q with write=%t should be %t", line, path, write, allowed)
				}
			}
		}
	}
}

func TestEveryFileOperandIsGranted(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(c *cobra.Command) {
		use := strings.ReplaceAll(c.Use, "--key FILE", "") // The key file is the control host's.
		if (strings.Contains(use, "FILE") || strings.Contains(use, "DIR") || strings.Contains(use, "BUNDLE")) && c.Name() != "wait" && !slices.Contains(localCommands, commandName(c)) {
			args := strings.Fields(c.CommandPath())[1:]
			if strings.Contains(use, " NAME") {
				args = append(args, "server")
			}
			if g := grantFor(new(app).rootCommand(), append(args, "file")); !g.allows("file", false) && !g.allows("file", true) {
				t.Errorf("`%s` cannot reach its file under --host; add it to grantFor", c.CommandPath())
			}
		}
		for _, child := range c.Commands() {
			visit(child)
		}
	}
	visit(new(app).rootCommand())
}
