package cli

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	gossh "golang.org/x/crypto/ssh"

	"github.com/slipway-k8s/slipway/internal/agentapi"
)

// echod ADDRESS PORT starts an SSH server with a new host key, which admits the keys in the file authorized.
// It answers a command with who ran what, and then its input; the command "false" exits 3.
// It sets $PORT, and writes its known_hosts line to echod.known.
func echod(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 2)
	_, key, err := ed25519.GenerateKey(nil)
	ts.Check(err)
	signer, err := gossh.NewSignerFromKey(key)
	ts.Check(err)
	authorized := ts.MkAbs("authorized")
	config := &gossh.ServerConfig{PublicKeyCallback: func(_ gossh.ConnMetadata, key gossh.PublicKey) (*gossh.Permissions, error) {
		if text, _ := os.ReadFile(authorized); !bytes.Contains(text, bytes.TrimSpace(gossh.MarshalAuthorizedKey(key))) {
			return nil, errors.New("unknown key")
		}
		return nil, nil
	}}
	config.AddHostKey(signer)
	listener, err := net.Listen("tcp", net.JoinHostPort(args[0], args[1]))
	ts.Check(err)
	sealed := ts.MkAbs(args[0] + ".sealed")
	serve(ts, listener, func(conn net.Conn) { echoSessions(conn, config, sealed) })
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	ts.Setenv("PORT", port)
	ts.Check(os.WriteFile(ts.MkAbs("echod.known"), fmt.Appendf(nil, "[%s]:%s %s", args[0], port, gossh.MarshalAuthorizedKey(signer.PublicKey())), 0o600))
}

func echoSessions(conn net.Conn, config *gossh.ServerConfig, sealed string) {
	login, channels, requests, err := gossh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	go gossh.DiscardRequests(requests)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			var run struct{ Command string }
			isCommand := request.Type == "exec" && gossh.Unmarshal(request.Payload, &run) == nil
			_ = request.Reply(isCommand, nil)
			if !isCommand {
				continue
			}
			var exit struct{ Status uint32 }
			if run.Command == "false" {
				exit.Status = 3
			}
			_, _ = fmt.Fprintf(channel, "%s ran %s\n", login.User(), run.Command)
			if strings.Contains(run.Command, agentapi.StoreCopyFile) {
				serveCopy(channel, sealed)
			}
			_, _ = io.Copy(channel, channel)
			_, _ = channel.SendRequest("exit-status", false, gossh.Marshal(exit))
			_ = channel.Close()
		}
	}
}

// rsakey FILE writes an RSA key, and its public half to FILE.pub.
func rsakey(ts *testscript.TestScript, negated bool, args []string) {
	needArguments(ts, negated, args, 1)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	ts.Check(err)
	block, err := gossh.MarshalPrivateKey(key, "")
	ts.Check(err)
	public, err := gossh.NewPublicKey(&key.PublicKey)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), pem.EncodeToMemory(block), 0o600))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]+".pub"), gossh.MarshalAuthorizedKey(public), 0o600))
}
