package agent

import (
	"net"
	"os"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

func protoField(number protowire.Number, value string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), value))
}

// serveCRI gives the answers by method, and knows no other.
func serveCRI(t *testing.T, socket string, answers map[string]string) (stop func()) {
	listener, err := net.Listen("unix", socket)
	testkit.Must(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		method, _ := grpc.MethodFromServerStream(stream)
		answer, known := answers[method]
		if !known {
			return status.Error(codes.Unimplemented, method)
		}
		message := new(emptypb.Empty)
		message.ProtoReflect().SetUnknown([]byte(answer))
		return stream.SendMsg(message)
	}))
	go func() { _ = server.Serve(listener) }()
	return server.Stop
}

func TestTheUntoldDriverIsFollowed(t *testing.T) {
	const socket, prefix = "/run/cri.sock", "/runtime.v1.RuntimeService/"
	n := newTestNode(t)
	var watch driverWatch
	n.put(kubeletConfig, `{"cgroupDriver": "installed"}`)
	if got := watch.look(t.Context(), n.machine, socket); got != "installed" {
		t.Errorf("before the runtime has answered: %q", got)
	}
	statusWith := func(options string) string {
		config := `{"containerd":{"defaultRuntimeName":"a","runtimes":{"b":{"options":{"SystemdCgroup":true}},"a":{"options":` + options + `}}}}`
		return protoField(1, "") + protoField(2, protoField(1, "golang")+protoField(2, "1")) + protoField(2, protoField(1, "config")+protoField(2, config))
	}
	for i, tc := range []struct {
		want    string
		answers map[string]string
	}{
		{"systemd", map[string]string{prefix + "Status": statusWith(`{"SystemdCgroup":true}`)}},
		{"", map[string]string{prefix + "Status": statusWith("null"), prefix + "RuntimeConfig": ""}},
		{"cgroupfs", map[string]string{prefix + "Status": statusWith("null")}},
		{"", map[string]string{prefix + "Status": protoField(1, "")}},
	} {
		stop := serveCRI(t, n.at(socket), tc.answers)
		testkit.Must(t, os.Chtimes(n.at(socket), time.Time{}, time.Unix(int64(i), 0))) // Real starts are not this close.
		up := watch.look(t.Context(), n.machine, socket)
		stop()
		if down := watch.look(t.Context(), n.machine, socket); up != tc.want || down != tc.want {
			t.Errorf("the driver is %q, and %q once the runtime is down; want %q", up, down, tc.want)
		}
	}
}
