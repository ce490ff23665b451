package etcdclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/grpclog"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
)

const (
	clientPort = 2379
	peerPort   = 2380
)

// gRPC logs to the terminal unless told otherwise, and may be told only before its first use.
func init() { grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard)) }

// member is the connection to one node's etcd. It is plain gRPC, because etcd's own client
// waits and retries where an observer needs to hear of the failure at once.
type member struct {
	address string
	// conn is nil if err says why there can be none.
	conn *grpc.ClientConn
	err  error

	// asking is held for reading while a status call is under way, and guards sparedUntil.
	asking      sync.RWMutex
	sparedUntil time.Time
}

var errSpared = errors.New("is being removed")

// spare keeps status calls from the member for a while. etcd 3.7 panics at one between its removal and its exit.
func (m *member) spare(d time.Duration) {
	m.asking.Lock()
	defer m.asking.Unlock()
	m.sparedUntil = time.Now().Add(d)
}

func (m *member) askStatus(ctx context.Context) (*pb.StatusResponse, error) {
	m.asking.RLock()
	defer m.asking.RUnlock()
	if time.Now().Before(m.sparedUntil) {
		return nil, errSpared
	}
	return pb.NewMaintenanceClient(m.conn).Status(ctx, &pb.StatusRequest{})
}

func connect(address string, options Options) *member {
	conn, err := grpc.NewClient("passthrough:///"+net.JoinHostPort("localhost", strconv.Itoa(clientPort)),
		grpc.WithNoProxy(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return options.Dial(ctx, address, clientPort)
		}),
		grpc.WithTransportCredentials(freshTLS{credentials.NewTLS(nil), options.TLS}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
	)
	return &member{address: address, conn: conn, err: err}
}

func (m *member) close() {
	if m.conn != nil {
		_ = m.conn.Close()
	}
}

// freshTLS asks for the certificates at each handshake, since they are renewed.
type freshTLS struct {
	credentials.TransportCredentials
	config func(context.Context) (*tls.Config, error)
}

func (f freshTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := f.config(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("tls: no client certificate: %w", err)
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, authority, conn)
}

func (f freshTLS) Clone() credentials.TransportCredentials { return f }

var tlsProblem = regexp.MustCompile(`tls: [^"]*`)

// describe words a failed call so that the same fault always reads the same: no ports, no times.
func describe(err error) string {
	if errors.Is(err, errSpared) {
		return err.Error()
	}
	message := status.Convert(err).Message()
	if refusal, ok := strings.CutPrefix(message, "etcdserver: "); ok {
		return "refuses to answer: " + refusal
	}
	if problem := tlsProblem.FindString(message); problem != "" {
		problem, _, _ = strings.Cut(problem, ": current time")
		return "cannot be asked: " + problem
	}
	return "does not answer"
}
