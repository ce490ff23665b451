package cli

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/version"
)

var update = flag.Bool("update", false, "rewrite the expected output in the scripts")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"ckecli": func() { os.Exit(Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) },
	})
}

// TestScripts gives each script its own embedded store, a login key, and a loopback port in $PORT that refuses connections.
func TestScripts(t *testing.T) {
	shared, err := filepath.Abs("../../../shared/inputs/cke-store")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true, RequireUniqueNames: true, UpdateScripts: *update,
		Setup: func(env *testscript.Env) error {
			env.Setenv("SHARED", shared)
			return setUp(env)
		},
		Condition: func(name string) (bool, error) {
			if name != "recordings" {
				return false, fmt.Errorf("unknown condition %q", name)
			}
			_, err := os.Stat(shared)
			return err == nil, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"dashboard": serveDashboard, "browse": browse,
			"exits": exits, "backedup": backedUp, "mkcluster": mkcluster, "windows": windows, "kubeconfig": describeKubeconfig, "sshd": sshd,
			"built": built, "lead": lead, "resign": resign, "publish": publish, "record": record, "halt": halt, "recorded": recorded,
			"echod": echod, "shelld": shelld, "rsakey": rsakey, "advance": advance,
			"seal":    seal,
			"running": running, "await": await, "backdate": backdate,
			"mksnapshot": mksnapshot(t), "askrestore": askRestore,
			"mkprograms": mkprograms, "mirror": mirror, "keepdigest": keepDigest, "onlyckecli": onlyCkecli,
		},
	})
}

func setUp(env *testscript.Env) error {
	port, err := reservePort(env)
	if err != nil {
		return err
	}
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	block, err := gossh.MarshalPrivateKey(key, "")
	if err != nil {
		return err
	}
	config := filepath.Join(env.WorkDir, ".config.yml") // Naming one keeps the machine's own out.
	for name, value := range map[string]string{
		"CKE_CONFIG": config, "CKE_STATE_DIR": filepath.Join(env.WorkDir, "state"),
		"PORT": strconv.Itoa(port), "VERSION": version.Version, "SUDO_USER": "ops", "HOST": hostName(),
	} {
		env.Setenv(name, value)
	}
	env.Values[controllerKey{}] = &controller{}
	return errors.Join(os.WriteFile(config, nil, 0o600), os.WriteFile(filepath.Join(env.WorkDir, "login.key"), pem.EncodeToMemory(block), 0o600))
}

// reservePort binds a port and never listens, so that it refuses and no other program can take it.
func reservePort(env *testscript.Env) (int, error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	env.Defer(func() { _ = syscall.Close(socket) })
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 11}}); err != nil {
		return 0, err
	}
	address, err := syscall.Getsockname(socket)
	if err != nil {
		return 0, err
	}
	return address.(*syscall.SockaddrInet4).Port, nil
}

func needArguments(ts *testscript.TestScript, negated bool, args []string, least int) {
	if negated || len(args) < least {
		ts.Fatalf("this command takes no ! and at least %d arguments", least)
	}
}

// exits CODE PROGRAM ARGS... is exec, with a check of the exact exit code.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 2)
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("the exit code is %d, not %s", code, args[0])
	}
}

// mkcluster FILE ITEM... writes the cluster "demo" on $PORT. An item is a control plane cpN at 127.0.0.1N,
// the same machine demoted (cpN-), a worker wN at 127.0.0.2N, or a line of YAML.
func mkcluster(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 2)
	var nodes, lines string
	for _, item := range args[1:] {
		name, demoted := strings.CutSuffix(item, "-")
		if strings.Contains(item, ":") {
			lines += item + "\n"
		} else if n, ok := strings.CutPrefix(name, "cp"); ok {
			nodes += fmt.Sprintf("- {address: 127.0.0.1%s, hostname: %s, user: ops, control_plane: %t}\n", n, name, !demoted)
		} else {
			nodes += fmt.Sprintf("- {address: 127.0.0.2%s, hostname: %s, user: ops}\n", name[1:], name)
		}
	}
	if !strings.HasPrefix(lines, "name:") {
		lines += "name: demo\n"
	}
	text := fmt.Sprintf("%snodes:\n%sservice_subnet: 10.96.0.0/16\nssh: {port: %s, key_files: [login.key], known_hosts_files: [known_hosts]}\n",
		lines, nodes, ts.Getenv("PORT"))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
	knownHosts, err := os.OpenFile(ts.MkAbs("known_hosts"), os.O_CREATE, 0o600)
	ts.Check(err)
	ts.Check(knownHosts.Close())
}

// windows FROM TO copies a file, adding a byte order mark and CRLF line ends.
func windows(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 2)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte("\ufeff"+strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n")), 0o600))
}
