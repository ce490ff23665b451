package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"

	"github.com/gorilla/websocket"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Each message of an exec begins with the number of its stream.
	stdoutStream, stderrStream, statusStream = 1, 2, 3

	maxExecOutput = 1 << 20
)

// Exec runs a command in a container, over a WebSocket as kubectl does, and returns up to 1 MiB of standard output.
// client-go's executor is of no use here, since it cannot be told how to dial.
func (c *Client) Exec(ctx context.Context, namespace, pod, container string, command []string) ([]byte, error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	target := url.URL{
		Scheme: "wss", Host: "localhost:6443", Path: "/api/v1/namespaces/" + namespace + "/pods/" + pod + "/exec",
		RawQuery: url.Values{"container": {container}, "command": command, "stdout": {"true"}, "stderr": {"true"}}.Encode(),
	}
	dialer := websocket.Dialer{
		Subprotocols:      []string{"v5.channel.k8s.io", "v4.channel.k8s.io"},
		NetDialTLSContext: func(context.Context, string, string) (net.Conn, error) { return c.servers.connectAny(ctx) },
	}
	conn, response, err := dialer.DialContext(ctx, target.String(), http.Header{"User-Agent": {fieldManager}})
	if response != nil {
		defer func() { _ = response.Body.Close() }()
	}
	if errors.Is(err, websocket.ErrBadHandshake) {
		body, _ := io.ReadAll(response.Body) // The status says enough without it.
		var status metav1.Status
		if json.Unmarshal(body, &status) == nil && status.Message != "" {
			return nil, errors.New(status.Message)
		}
		return nil, fmt.Errorf("%s: %s", response.Status, bytes.TrimSpace(body))
	} else if err != nil {
		return nil, err
	}
	return readExec(conn)
}

func readExec(conn *websocket.Conn) ([]byte, error) {
	conn.SetReadLimit(maxExecOutput)
	streams := map[byte][]byte{}
	for size := 0; size <= maxExecOutput; {
		_, message, err := conn.ReadMessage()
		if err != nil {
			return nil, fmt.Errorf("the stream ended before the command did: %w", err)
		}
		if len(message) == 0 {
			continue
		}
		size += len(message)
		streams[message[0]] = append(streams[message[0]], message[1:]...)
		var status metav1.Status
		switch {
		case message[0] != statusStream || json.Unmarshal(streams[statusStream], &status) != nil:
		case status.Status == metav1.StatusSuccess:
			return streams[stdoutStream], nil
		default:
			return nil, fmt.Errorf("%s: %s", status.Message, bytes.TrimSpace(streams[stderrStream]))
		}
	}
	return nil, errors.New("the command printed more than 1 MiB")
}

// connectAny makes a connection that can be upgraded, to the first server that takes it. It is closed when ctx ends.
func (s *servers) connectAny(ctx context.Context) (conn net.Conn, err error) {
	s.mu.Lock()
	candidates := slices.Clone(s.list)
	s.mu.Unlock()
	err = errNoServer
	for _, candidate := range candidates {
		if conn, err = s.connect(ctx, candidate.address, "http/1.1"); err == nil {
			break
		}
	}
	return conn, err
}
