package lab

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway/internal/lab/cgroup"
)

// DefaultKubernetesVersion is the version in a lab's cluster.yml unless another is asked for.
const DefaultKubernetesVersion = "1.34.3"

// maxDirLength leaves room for sockets in the lab's folder, whose paths hold 107 bytes.
const maxDirLength = 80

// Options describe a new lab.
type Options struct {
	Name              string    // Default: $CKE_LAB, or else "default".
	Binary            string    // The path of cke-lab. Required.
	ControlPlanes     int       // At least 1.
	Workers           int       // May be 0.
	Spare             int       // Hosts that cluster.yml leaves out.
	Subnets           int       // Default: 1.
	IPFamily          IPFamily  // Default: IPv4.
	KubernetesVersion string    // Default: DefaultKubernetesVersion.
	Artifacts         string    // Default: artifacts in CacheDir.
	Debian12          []string  // The hosts that run Debian 12, not 13.
	OwnContainerd     []string  // The hosts that run Debian's containerd.
	Progress          io.Writer // Takes progress and warnings. Default: none.
}

var (
	validVersion = regexp.MustCompile(`^\d+\.\d+(\.\d+)?$`)
	errNotRoot   = errors.New("the lab needs root, to make namespaces and cgroups: run it with sudo")
)

// Up creates a lab and returns once every host's sshd answers. The lab outlives the caller, until Down.
// If the name is taken the error is ErrExists; after any other failure nothing is left.
func Up(ctx context.Context, o Options) (*Lab, error) {
	l, err := describe(o)
	if err != nil {
		return nil, err
	}
	if os.Geteuid() != 0 {
		return nil, errNotRoot
	}
	progress := cmp.Or(o.Progress, io.Discard)
	if err := l.ensureImages(ctx, progress); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(l.Dir), 0o755); err != nil {
		return nil, err
	}
	if err := os.Mkdir(l.Dir, 0o755); errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("lab %q %w: remove it with `cke-lab down`, or choose another name with CKE_LAB", l.Name, ErrExists)
	} else if err != nil {
		return nil, err
	}
	if err := l.create(ctx); err != nil {
		return nil, errors.Join(err, l.Down(context.WithoutCancel(ctx)))
	}
	for _, warning := range l.machineWarnings() {
		_, _ = fmt.Fprintln(progress, "warning:", warning)
	}
	return l, nil
}

// describe checks the options and fills in their defaults.
func describe(o Options) (*Lab, error) {
	l, err := locate(o.Name)
	if err != nil {
		return nil, err
	}
	o.Subnets = cmp.Or(o.Subnets, 1)
	l.Hosts, err = planHosts(o)
	if err == nil {
		err = l.chooseImages(o)
	}
	errs := []error{err}
	l.KubernetesVersion = strings.TrimPrefix(cmp.Or(o.KubernetesVersion, DefaultKubernetesVersion), "v")
	if !validVersion.MatchString(l.KubernetesVersion) {
		errs = append(errs, fmt.Errorf("--kubernetes-version is %q: write it like %s", o.KubernetesVersion, DefaultKubernetesVersion))
	}
	if len(l.Dir) > maxDirLength {
		errs = append(errs, fmt.Errorf("%s is longer than %d bytes, too long for Unix sockets: shorten CKE_CACHE_DIR or CKE_LAB", l.Dir, maxDirLength))
	}
	if o.Binary == "" {
		errs = append(errs, errors.New("the path of cke-lab is not set"))
	}
	l.binary, err = filepath.Abs(o.Binary)
	errs = append(errs, err)
	l.Artifacts, err = filepath.Abs(cmp.Or(o.Artifacts, filepath.Join(l.cacheDir(), "artifacts")))
	return l, errors.Join(append(errs, err)...)
}

func (l *Lab) create(ctx context.Context) error {
	if err := l.startKeeper(); err != nil {
		return err
	}
	boots, ctx := errgroup.WithContext(ctx)
	for _, h := range l.Hosts {
		boots.Go(func() error { return l.Wipe(ctx, h.Name) })
	}
	return boots.Wait()
}

// startKeeper writes the lab's files and hands its lock and listeners to a new keeper.
// Requests queue on the socket until the keeper is ready, and fail if it dies.
func (l *Lab) startKeeper() error {
	var opened []io.Closer
	defer func() {
		for _, resource := range opened {
			_ = resource.Close()
		}
	}()
	lock, err := l.tryLock()
	if err != nil {
		return err
	}
	opened = append(opened, lock)
	api, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	opened = append(opened, api)
	l.APIEndpoint = netip.MustParseAddrPort(api.Addr().String())

	own, err := cgroup.Own()
	if err != nil {
		return err
	}
	digest := sha256.Sum256([]byte(l.Dir)) // Labs in different caches may share a name.
	var launcher []string
	l.cgroup, launcher = cgroup.Place(own, fmt.Sprintf("cke-lab-%s-%x", l.Name, digest[:4]))
	if err := l.writeFiles(); err != nil {
		return err
	}
	control, err := net.ListenUnix("unix", &net.UnixAddr{Name: l.Path(socketFile)})
	if err != nil {
		return err
	}
	control.SetUnlinkOnClose(false)
	opened = append(opened, control)
	apiFile, errAPI := api.File()
	controlFile, errControl := control.File()
	log, errLog := os.Create(l.Path(keeperLog))
	opened = append(opened, apiFile, controlFile, log)
	if err := errors.Join(errAPI, errControl, errLog); err != nil {
		return err
	}

	argv := slices.Concat(launcher, []string{l.binary, KeeperCommand})
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = "/", l.selectingEnv()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{lockFD - 3: lock, apiFD - 3: apiFile, controlFD - 3: controlFile}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNET}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the lab's keeper in a network namespace: %w; in a container, the lab needs full privileges", err)
	}
	go func() { _ = cmd.Wait() }() // Its log tells why it ended.
	return nil
}

// machineWarnings names what Kubernetes will miss, and the lab will not change by itself.
func (l *Lab) machineWarnings() []string {
	var warnings []string
	if _, err := os.Stat("/proc/sys/net/bridge"); err != nil {
		warnings = append(warnings, "Services need bridge filtering: run `modprobe br_netfilter`")
	}
	limit, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_instances")
	wanted := 32 * (len(l.Hosts) + 1)
	if have, err := strconv.Atoi(strings.TrimSpace(string(limit))); err == nil && have < wanted {
		warnings = append(warnings, fmt.Sprintf("the hosts may run out of inotify instances: run `sysctl fs.inotify.max_user_instances=%d`", max(wanted, 1024)))
	}
	if missing := l.cgroup.MissingControllers(); len(missing) > 0 {
		warnings = append(warnings, fmt.Sprintf("kubelet needs the cgroup controllers %s: enable them in %s/cgroup.subtree_control",
			strings.Join(missing, ", "), filepath.Dir(l.cgroup[0].Path)))
	}
	return warnings
}
