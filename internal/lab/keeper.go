package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/lab/host"
)

// The hidden subcommands through which cke-lab starts itself.
const (
	KeeperCommand = "internal-keeper" // Calls Keep.
	BootCommand   = "internal-boot"   // Calls Boot.
)

// The descriptors that a keeper inherits.
const (
	lockFD = 3 + iota
	apiFD
	controlFD
)

// Keep is the life of a keeper that Up started. It returns only on failure, and the hosts die with it.
func (l *Lab) Keep() error {
	control, errControl := inheritListener(controlFD)
	outside, errOutside := inheritListener(apiFD)
	if err := errors.Join(errControl, errOutside); err != nil {
		return fmt.Errorf("only `cke-lab up` can start a keeper: %w", err)
	}
	unix.CloseOnExec(lockFD)
	unix.Umask(0o022)
	if err := l.cgroup.Create(); err != nil {
		return err
	}
	if err := l.cgroup.Child("keeper").Add(os.Getpid()); err != nil {
		return err
	}
	if err := l.cgroup.Delegate(); err != nil {
		return err
	}
	if err := buildRouter(l.Hosts); err != nil {
		return fmt.Errorf("build the lab's network: %w; the kernel needs bridge and veth support", err)
	}
	inside, err := net.Listen("tcp4", l.APIEndpoint.String())
	if err != nil {
		return err
	}
	machines := make(map[string]*machine)
	var apiServers []string
	for _, h := range l.Hosts {
		machines[h.Name] = &machine{lab: l, Host: h}
		apiServers = append(apiServers, net.JoinHostPort(h.Address, "6443"))
	}
	for _, listener := range []net.Listener{inside, outside} {
		go serve(listener, func(conn net.Conn) { forward(conn, apiServers) })
	}
	serve(control, func(conn net.Conn) { answer(conn, machines) })
	return errors.New("the control socket was closed")
}

// Boot is the start of a host's first process. It waits for the keeper to send the host's description.
func Boot(from io.Reader) error {
	var spec host.Spec
	if err := json.NewDecoder(from).Decode(&spec); err != nil {
		return fmt.Errorf("read the host's description: %w", err)
	}
	return host.Boot(spec)
}

func inheritListener(fd uintptr) (net.Listener, error) {
	file := os.NewFile(fd, "inherited listener")
	defer func() { _ = file.Close() }()
	return net.FileListener(file)
}

// serve handles each connection side by side, until the listener is closed.
func serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // Descriptors have run out, for now.
			continue
		}
		go func() {
			defer func() { _ = conn.Close() }()
			handle(conn)
		}()
	}
}

func answer(conn net.Conn, machines map[string]*machine) {
	var req request
	if err := json.NewDecoder(conn).Decode(&req); err != nil {
		return
	}
	result := reply{PID: os.Getpid()}
	if m, ok := machines[req.Host]; ok {
		ctx, cancel := context.WithTimeout(context.Background(), verbTimeout)
		defer cancel()
		var err error
		if result.PID, err = m.apply(ctx, req.Verb); err != nil {
			result.Error = fmt.Sprintf("host %s: %v", req.Host, err)
		}
	} else if req != (request{Verb: verbFind}) {
		result.Error = fmt.Sprintf("the lab has no host %q", req.Host)
	}
	_ = json.NewEncoder(conn).Encode(result) // The client may have given up.
}
