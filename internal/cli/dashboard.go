package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/serving"
)

const (
	dashboardCommand = "ckecli dashboard"
	// tunnelFlag is how a ckecli that was given --host says what its user would type after ssh.
	tunnelFlag = "tunnel-to"
	// printedLinkLife leaves time to set a tunnel up. The browser's link is in the process list, and needs less.
	printedLinkLife = 5 * time.Minute
	browserLinkLife = time.Minute
)

func (a *app) dashboard() *cobra.Command {
	var onlyURL bool
	var tunnelTo string
	c := &cobra.Command{
		Use: "dashboard", Short: "Open the daemon's dashboard, even while the cluster is down", Args: arguments(0, 0),
		Long: `Open the dashboard of the daemon that runs with this state folder.

It prints a link that logs one browser in, once, within 5 minutes, and needs no answer from the cluster.
It opens $BROWSER, or the desktop's browser. Where there is none, it prints the ssh command for a tunnel.`,
		Example: `  ckecli dashboard
  ckecli --host ssh://control dashboard
  ckecli dashboard --print-url`,
		RunE: func(*cobra.Command, []string) error {
			d, err := a.findDaemon()
			if err != nil {
				return err
			}
			if _, err := fmt.Fprintln(a.stdout, d.LoginURL(time.Now().Add(printedLinkLife))); err != nil || onlyURL {
				return err
			}
			a.say("The link works once, within %.0f minutes.", printedLinkLife.Minutes())
			if !d.Address.Addr().IsLoopback() {
				a.say("The daemon does not listen on loopback, so the link uses TLS, and a browser may ask about the certificate.")
			}
			if !a.openBrowser(d) && d.Address.Addr().IsLoopback() {
				a.explainTunnel(d.Address, cmp.Or(tunnelTo, author()))
			}
			return nil
		},
	}
	c.Flags().BoolVar(&onlyURL, "print-url", false, "print only the link, and open no browser")
	c.Flags().StringVar(&tunnelTo, tunnelFlag, "", "")
	_ = c.Flags().MarkHidden(tunnelFlag) // The flag exists.
	return c
}

func (a *app) findDaemon() (serving.Daemon, error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return serving.Daemon{}, err
	}
	d, err := serving.Find(cfg.StateDir)
	switch {
	case errors.Is(err, serving.ErrNoDaemon):
		return d, fmt.Errorf("%w with the state folder %s, and only a daemon serves the dashboard; start one with `systemctl start %s`, "+
			"or reach one that has another folder with sudo, --instance or --state-dir; `ckecli status` needs none", err, cfg.StateDir, daemonUnitOf(cfg))
	case errors.Is(err, fs.ErrPermission):
		return d, fmt.Errorf("%w; only the owner of the state folder can log in this way, so use sudo", err)
	}
	return d, err
}

func (a *app) explainTunnel(address netip.AddrPort, destination string) {
	forward := fmt.Sprintf("%d:%s", address.Port(), address)
	if address.Addr() != netip.AddrFrom4([4]byte{127, 0, 0, 1}) {
		forward = address.String() + ":" + address.String() // The link names this address.
	}
	if address.Addr().Is6() {
		forward = "'" + forward + "'"
	}
	where := "To open it on another machine, first run this there"
	if a.calledFrom != "" {
		where = "To open it, first run this"
	}
	a.say("%s, and leave it running:\n  ssh -N -L %s %s", where, forward, destination)
}

// openBrowser gives the browser a link of its own, so that the printed one stays good.
func (a *app) openBrowser(d serving.Daemon) (started bool) {
	words := browserCommand()
	if len(words) == 0 || a.calledFrom != "" {
		return false
	}
	browser := exec.Command(words[0], append(words[1:], d.LoginURL(time.Now().Add(browserLinkLife)))...)
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // It outlives the command and its terminal.
	err := browser.Start()
	if err == nil {
		// An opener that finds no browser fails at once, and a browser itself may run for days.
		ended := make(chan error, 1)
		go func() { ended <- browser.Wait() }()
		select {
		case err = <-ended:
		case <-time.After(time.Second):
		}
	}
	if err != nil {
		a.line(markWarning, "cannot open a browser with %s: %v", words[0], err)
		return false
	}
	a.line(markDone, "opened it with %s", words[0])
	return true
}

func browserCommand() []string {
	switch {
	case os.Getenv("BROWSER") != "":
		first, _, _ := strings.Cut(os.Getenv("BROWSER"), ":")
		if _, err := exec.LookPath(first); err == nil {
			return []string{first} // Its path may have blanks.
		}
		return strings.Fields(strings.ReplaceAll(first, "%s", ""))
	case os.Getenv("SUDO_USER") != "":
		return nil // The desktop is that user's, and a browser should not run as root.
	case runtime.GOOS == "darwin":
		return []string{"open"}
	case os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		return []string{"xdg-open"}
	}
	return nil
}
