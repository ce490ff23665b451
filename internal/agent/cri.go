package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// grpcHeader is a flag for compression, and the message's length in four bytes.
	grpcHeader    = 5
	kubeletConfig = "/etc/kubernetes/kubelet/config.yml"
)

var errUnimplemented = errors.New("the runtime does not know the call")

// callCRI makes a gRPC call by hand, since every service that is a copy of cke-node would carry the library.
func (m *machine) callCRI(ctx context.Context, socket, method string, message ...byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", m.at(socket))
	}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()

	framed := append([]byte{grpcHeader - 1: byte(len(message))}, message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://localhost/runtime.v1.RuntimeService/"+method, bytes.NewReader(framed))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, 4<<20)) // Trailers follow the body.
	const ok, unimplemented = "0", "12"
	switch status := response.Header.Get("Grpc-Status") + response.Trailer.Get("Grpc-Status"); {
	case status == unimplemented:
		return nil, errUnimplemented
	case err != nil:
		return nil, err
	case status != ok || len(body) < grpcHeader:
		return nil, fmt.Errorf("the runtime answers %s with the status %q", method, status)
	}
	return body[grpcHeader:], nil
}

// lacksCRI reports whether the runtime at a socket says that it does not serve Kubernetes, as Docker's containerd does.
func (m *machine) lacksCRI(ctx context.Context, socket string) bool {
	_, err := m.callCRI(ctx, socket, "Version")
	return errors.Is(err, errUnimplemented)
}

// untoldDriver finds the cgroup driver of a containerd 1. It is empty for a runtime that tells the kubelet by itself, or is no containerd.
func (m *machine) untoldDriver(ctx context.Context, socket string) (string, error) {
	if _, err := m.callCRI(ctx, socket, "RuntimeConfig"); !errors.Is(err, errUnimplemented) {
		return "", err
	}
	const verboseField, infoField, keyField, valueField = 1, 2, 1, 2
	status, err := m.callCRI(ctx, socket, "Status", byte(protowire.EncodeTag(verboseField, protowire.VarintType)), 1)
	for _, info := range fieldValues(status, infoField) {
		if string(bytes.Join(fieldValues(info, keyField), nil)) == "config" {
			return configuredDriver(bytes.Join(fieldValues(info, valueField), nil)), nil
		}
	}
	return "", err
}

// fieldValues returns the strings or messages that a protobuf message holds in one field.
func fieldValues(message []byte, field protowire.Number) (values [][]byte) {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			break
		}
		if number == field && kind == protowire.BytesType {
			value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):])
			values = append(values, value)
		}
		message = message[length:]
	}
	return values
}

// configuredDriver reads the driver of the default runtime from the configuration of containerd's CRI plugin.
func configuredDriver(text []byte) string {
	var config struct {
		SystemdCgroup bool // The older place of the setting.
		Containerd    struct {
			DefaultRuntimeName string
			Runtimes           map[string]struct{ Options struct{ SystemdCgroup bool } }
		}
	}
	if json.Unmarshal(text, &config) != nil {
		return ""
	}
	switch chosen, found := config.Containerd.Runtimes[config.Containerd.DefaultRuntimeName]; {
	case !found:
		return ""
	case chosen.Options.SystemdCgroup || config.SystemdCgroup:
		return "systemd"
	}
	return "cgroupfs"
}

// driverWatch follows the untold driver of the host's runtime, and asks once for each start of it.
type driverWatch struct {
	// socket is the one that has answered.
	socket os.FileInfo
	driver string
}

func (w *driverWatch) look(ctx context.Context, m *machine, socket string) string {
	now, err := os.Stat(m.at(socket))
	if err == nil && (w.socket == nil || !os.SameFile(w.socket, now) || !w.socket.ModTime().Equal(now.ModTime())) {
		if driver, err := m.untoldDriver(ctx, socket); err == nil {
			w.socket, w.driver = now, driver
		}
	}
	if w.socket != nil {
		return w.driver
	}
	// A runtime that is down, as just after a boot, is no reason to give the kubelet another driver.
	var installed struct{ CgroupDriver string }
	_ = json.Unmarshal([]byte(m.read(kubeletConfig)), &installed) // There may be no kubelet yet.
	return installed.CgroupDriver
}
