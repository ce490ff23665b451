package cli

import (
	"crypto/ed25519"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	gossh "golang.org/x/crypto/ssh"
)

// shelld ADDRESS starts an SSH server that admits any key, and sets $PORT. It runs commands in a real shell,
// in the folder node, with that folder's bin first on the PATH.
func shelld(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	_, key, err := ed25519.GenerateKey(nil)
	ts.Check(err)
	signer, err := gossh.NewSignerFromKey(key)
	ts.Check(err)
	config := &gossh.ServerConfig{PublicKeyCallback: func(gossh.ConnMetadata, gossh.PublicKey) (*gossh.Permissions, error) { return nil, nil }}
	config.AddHostKey(signer)
	listener, err := net.Listen("tcp", net.JoinHostPort(args[0], "0"))
	ts.Check(err)
	ts.Setenv("PORT", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	dir := ts.MkAbs("node")
	serve(ts, listener, func(conn net.Conn) {
		_, channels, requests, err := gossh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go gossh.DiscardRequests(requests)
		for offered := range channels {
			shellSession(offered, dir)
		}
	})
}

func shellSession(offered gossh.NewChannel, dir string) {
	channel, requests, err := offered.Accept()
	if err != nil {
		return
	}
	defer func() { _ = channel.Close() }()
	request, ok := <-requests
	var run struct{ Command string }
	// The agent would be installed on this very machine.
	if !ok || gossh.Unmarshal(request.Payload, &run) != nil || !strings.Contains(run.Command, "slipway-script") {
		return
	}
	_ = request.Reply(true, nil)
	shell := exec.Command("sh", "-c", run.Command)
	shell.Dir, shell.Env = dir, []string{"PATH=" + dir + "/bin:/usr/bin:/bin"}
	shell.Stdout, shell.Stderr = channel, channel.Stderr()
	stdin, err := shell.StdinPipe()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = shell.Run() // ProcessState has the outcome.
	_, _ = channel.SendRequest("exit-status", false, gossh.Marshal(struct{ Status uint32 }{uint32(shell.ProcessState.ExitCode())}))
}
