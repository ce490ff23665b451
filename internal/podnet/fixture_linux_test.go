package podnet

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/testkit"
)

// onSpareThread runs f on a thread that ends with it, whatever namespace f leaves it in.
func onSpareThread(f func() error) error {
	done := make(chan error)
	go func() {
		defer close(done) // f may fail the test, and so never return.
		runtime.LockOSThread()
		done <- f()
	}()
	return <-done
}

// machine is a network namespace that forwards, filters reverse paths strictly,
// and has no link to the outside.
type machine struct {
	*netlink.Handle
	t     *testing.T
	ns    netns.NsHandle
	root  string
	links int
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	m := &machine{t: t, root: t.TempDir()}
	if err := onSpareThread(func() (err error) { m.ns, err = netns.New(); return err }); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("cannot make a network namespace: %v", err)
		}
		t.Skipf("needs root to make network namespaces: %v", err)
	}
	t.Cleanup(func() { _ = m.ns.Close() })
	testkit.Must(t, m.do(func() (err error) { m.Handle, err = netlink.NewHandle(unix.NETLINK_ROUTE); return err }))
	t.Cleanup(m.Close)
	for _, name := range []string{"ip_forward", "conf/all/rp_filter", "conf/default/rp_filter"} {
		testkit.Must(t, m.do(func() error { return os.WriteFile("/proc/sys/net/ipv4/"+name, []byte("1"), 0) }))
	}
	testkit.Must(t, m.do(func() error { return writeSetting("default/accept_dad", "0") }))
	testkit.Must(t, m.LinkSetUp(m.link("lo")))
	return m
}

func (m *machine) do(f func() error) error {
	return onSpareThread(func() error {
		if err := netns.Set(m.ns); err != nil {
			return err
		}
		return f()
	})
}

func (m *machine) link(name string) netlink.Link {
	m.t.Helper()
	link, err := m.LinkByName(name)
	testkit.Must(m.t, err)
	return link
}

func (m *machine) up(name, address string) {
	testkit.Must(m.t, m.AddrAdd(m.link(name), &netlink.Addr{IPNet: toIPNet(netip.MustParsePrefix(address)), Flags: unix.IFA_F_NODAD}))
	testkit.Must(m.t, m.LinkSetUp(m.link(name)))
}

func (m *machine) addBridge(name, address string) {
	// A fixed MAC address, or it would change as ports are added.
	testkit.Must(m.t, m.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: name, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}}))
	m.up(name, address)
}

// attach makes a machine on one of m's bridges, with m as its default gateway.
func (m *machine) attach(bridge string, address netip.Prefix, mtu int) *machine {
	guest := newMachine(m.t)
	m.links++
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.MasterIndex = fmt.Sprint("veth", m.links), mtu, m.link(bridge).Attrs().Index
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerNamespace = "eth0", netlink.NsFd(guest.ns)
	testkit.Must(m.t, m.LinkAdd(veth))
	testkit.Must(m.t, m.LinkSetUp(veth))
	guest.join(address)
	return guest
}

// join gives eth0 an address, and makes the first of that network the default gateway.
func (m *machine) join(address netip.Prefix) {
	m.up("eth0", address.String())
	testkit.Must(m.t, m.RouteAdd(&netlink.Route{Gw: address.Masked().Addr().Next().AsSlice()}))
}

// apply returns the log of what Apply changed.
func (m *machine) apply(config Config) (string, error) {
	testkit.Must(m.t, config.Validate())
	var log bytes.Buffer
	err := m.do(func() error {
		return Network{Root: m.root, Log: slog.New(slog.NewTextHandler(&log, nil))}.Apply(config)
	})
	return log.String(), err
}

// converge applies config, and checks that a second pass has nothing to do.
func (m *machine) converge(config Config) {
	m.t.Helper()
	_, err := m.apply(config)
	testkit.Must(m.t, err)
	if log, err := m.apply(config); err != nil || log != "" {
		m.t.Fatalf("the second pass was not idle: %v\n%s", err, log)
	}
}

// payload is large enough to need packets of the full MTU.
const payload = 256 << 10

// serve answers a payload on port 80 with the sender's address.
func (m *machine) serve() {
	var listener net.Listener
	testkit.Must(m.t, m.do(func() (err error) { listener, err = net.Listen("tcp", ":80"); return err }))
	m.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if _, err := io.CopyN(io.Discard, conn, payload); err == nil {
				_, _ = io.WriteString(conn, conn.RemoteAddr().(*net.TCPAddr).IP.String())
			}
			_ = conn.Close()
		}
	}()
}

// reaches checks that m can talk to address, and is seen there as source.
func (m *machine) reaches(address, source string) {
	m.t.Helper()
	var conn net.Conn
	testkit.Must(m.t, m.do(func() (err error) {
		conn, err = net.DialTimeout("tcp", net.JoinHostPort(address, "80"), 20*time.Second)
		return err
	}))
	defer func() { _ = conn.Close() }()
	testkit.Must(m.t, conn.SetDeadline(time.Now().Add(20*time.Second)))
	_, err := conn.Write(make([]byte, payload))
	testkit.Must(m.t, err)
	if seen, err := io.ReadAll(conn); err != nil || string(seen) != source {
		m.t.Errorf("%s saw the source %q, want %s: %v", address, seen, source, err)
	}
}

// routes maps each destination in the main table to its route.
func (m *machine) routes() map[string]netlink.Route {
	list, err := m.RouteList(nil, netlink.FAMILY_ALL)
	testkit.Must(m.t, err)
	routes := map[string]netlink.Route{}
	for _, r := range list {
		if r.Dst != nil && !r.Dst.IP.IsLinkLocalUnicast() { // Those come with the carrier, in their own time.
			routes[r.Dst.String()] = r
		}
	}
	return routes
}

// newRouter joins the links 192.0.2.0/24 and 198.51.100.0/24. It knows nothing of pods.
func newRouter(t *testing.T) *machine {
	router := newMachine(t)
	router.addBridge("near", "192.0.2.1/24")
	router.addBridge("far", "198.51.100.1/24")
	return router
}
