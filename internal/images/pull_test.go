package images

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/slipway-k8s/slipway/internal/cri"
	"github.com/slipway-k8s/slipway/internal/keeper"
	"github.com/slipway-k8s/slipway/internal/testkit"
)

// pulledName makes a request longer than one byte can count.
var pulledName = "registry.example/" + strings.Repeat("a", 240) + "/pause:1"

// runtimeAndRegistry is a CRI that knows one name.
type runtimeAndRegistry struct {
	mu                 sync.Mutex
	onNode, inRegistry *oci.Image
	pulls              int
}

func (r *runtimeAndRegistry) answer(_ any, stream grpc.ServerStream) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var request, reply emptypb.Empty
	if err := stream.RecvMsg(&request); err != nil || !strings.Contains(string(request.ProtoReflect().GetUnknown()), pulledName) {
		return errors.New("a bad request")
	}
	switch method, _ := grpc.MethodFromServerStream(stream); {
	case method == "/runtime.v1.ImageService/PullImage":
		if r.pulls++; r.inRegistry == nil {
			return errors.New(`failed to pull and unpack image "` + pulledName + `": failed to resolve reference "` + pulledName + `": ` + pulledName + ": not found, 100%")
		}
		r.onNode = r.inRegistry
	case r.onNode != nil:
		info, _ := json.Marshal(map[string]*oci.Image{"imageSpec": r.onNode})
		reply.ProtoReflect().SetUnknown(cri.Field(2, append(cri.Field(1, []byte("info")), cri.Field(2, info)...)))
	}
	return stream.SendMsg(&reply)
}

func (r *runtimeAndRegistry) serve(t *testing.T, image Pull) Config {
	ctr := writeFile(t, "#!/bin/sh\necho \"$*\" >>\"$0.log\"\n")
	listener, err := net.Listen("unix", filepath.Join(filepath.Dir(ctr), "s"))
	testkit.Must(t, err)
	server := grpc.NewServer(grpc.UnknownServiceHandler(r.answer))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	image.Name, image.Runs = pulledName, "pause"
	config := Config{Ctr: ctr, Socket: listener.Addr().String(), Pulls: []Pull{image}}
	testkit.Must(t, config.Validate())
	return config
}

func TestPulls(t *testing.T) {
	image := func(arch, entrypoint string, args ...string) *oci.Image {
		return &oci.Image{Platform: oci.Platform{Architecture: arch}, Config: oci.ImageConfig{Entrypoint: []string{entrypoint}, Cmd: args}}
	}
	ours, theirs, shell := image(runtime.GOARCH, "/cke-node", "pause"), image(runtime.GOARCH, "/pause"), image(runtime.GOARCH, "/bin/sh")
	for name, c := range map[string]struct {
		pull               Pull
		onNode, inRegistry *oci.Image
		pullsInTwoPasses   int
		problem            string
	}{
		"absent":       {Pull{Policy: IfNotPresent}, nil, ours, 1, ""},
		"present":      {Pull{Policy: IfNotPresent}, theirs, nil, 0, ""},
		"put right":    {Pull{Policy: IfNotPresent}, shell, ours, 1, ""},
		"unknown":      {Pull{Policy: IfNotPresent}, nil, nil, 2, "cannot pull " + pulledName + ": not found, 100%"},
		"another":      {Pull{Policy: IfNotPresent}, nil, shell, 2, `is not a pause image: it would run ["/bin/sh"]`},
		"args lost":    {Pull{Policy: IfNotPresent, GetsArgs: true}, nil, ours, 2, "is not a pause image"},
		"foreign":      {Pull{Policy: IfNotPresent}, nil, image("s390x", "/pause"), 2, `is built for "s390x"`},
		"always":       {Pull{Policy: Always}, ours, ours, 1, ""},
		"always, gone": {Pull{Policy: Always}, ours, nil, 2, "cannot pull"},
		"never":        {Pull{Policy: Never}, ours, ours, 0, ""},
		"never, none":  {Pull{Policy: Never}, nil, ours, 0, "is not on the node"},
		"never, wrong": {Pull{Policy: Never}, shell, ours, 0, "is not a pause image"},
	} {
		t.Run(name, func(t *testing.T) {
			node := &runtimeAndRegistry{onNode: c.onNode, inRegistry: c.inRegistry}
			config, k := node.serve(t, c.pull), Keeper{Log: slog.New(slog.DiscardHandler)}
			if _, early := errors.AsType[keeper.Fault](k.Apply(t.Context(), config)); early {
				t.Error("one failure is a fault already")
			}
			if !k.failingSince.IsZero() {
				k.failingSince = time.Now().Add(-pullPatience)
			}
			if err := k.Apply(t.Context(), config); c.problem == "" {
				testkit.Must(t, err)
			} else if _, lasting := errors.AsType[keeper.Fault](err); !lasting || !strings.Contains(err.Error(), c.problem) {
				t.Errorf("got %#v, want a fault with %q", err, c.problem)
			}
			calls, err := os.ReadFile(config.Ctr + ".log")
			testkit.Must(t, err)
			node.mu.Lock()
			defer node.mu.Unlock()
			if pinned := strings.Contains(string(calls), "label "+pulledName+" "+pinnedLabel); pinned != (c.problem == "") || node.pulls != c.pullsInTwoPasses {
				t.Errorf("pinned is %t after %d pulls, want %d", pinned, node.pulls, c.pullsInTwoPasses)
			}
		})
	}
}
