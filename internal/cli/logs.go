package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/fleet"
	"github.com/slipway-k8s/slipway/internal/ssh"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/support"
)

const (
	defaultLogLines      = 200
	defaultFollowedLines = 10
)

func (a *app) logs() *cobra.Command {
	c := &cobra.Command{
		Use: "logs NODE SERVICE", Short: "Print the journal of a service on a node", Args: arguments(2, 2), ValidArgsFunction: a.completeLogs,
		Long: "Print the journal of a service on a node. It needs only SSH, so it works while Kubernetes is down.\n\nThe services are " + serviceList(nil) + ".",
		Example: `  ckecli logs w1 kubelet
  ckecli logs cp1 kube-apiserver --follow
  ckecli logs cp1 etcd --since 2h
  ckecli logs w1 containerd --previous-boot`,
	}
	var q support.Query
	flags := c.Flags()
	flags.BoolVarP(&q.Follow, "follow", "f", false, "go on printing new lines, until Ctrl-C")
	flags.VarP((*lineCount)(&q.Lines), "lines", "n", "print only the last `N` entries, or all (default 200; 10 with --follow; all with --since)")
	flags.Var((*lineCount)(&q.Lines), "tail", "the same as --lines `N`")
	flags.Var(&sinceFlag{query: &q}, "since", "begin at this `TIME`: 10m, 2h or 3d ago, or 2030-01-02 15:04 in UTC")
	flags.BoolVarP(&q.PreviousBoot, "previous-boot", "p", false, "print only what the boot before this one logged")
	format := outputFlag(c, "short (the default), or cat for the messages alone", "short", "cat")
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		if q.Service, err = parseService(args[1]); err != nil {
			return err
		}
		q.Bare = format.value == "cat"
		switch {
		case q.Follow && q.PreviousBoot:
			return errors.New("the previous boot logs nothing new; use --follow or --previous-boot, not both")
		case flags.Changed("lines") || flags.Changed("tail"):
		case flags.Changed("since"):
			q.Lines = support.AllLines
		case q.Follow:
			q.Lines = defaultFollowedLines
		default:
			q.Lines = defaultLogLines
		}
		ctx, stop := whileRead(c.Context(), a.stdout)
		defer stop()
		err = a.showJournal(ctx, args[0], q)
		if ctx.Err() != nil && (q.Follow || c.Context().Err() == nil) {
			return nil // That is how a follower ends, and a reader that has left wants no more.
		}
		return err
	}
	return c
}

// nodeAccess is what it takes to look at nodes without the agent. It pins no host key.
func (s *session) nodeAccess(ctx context.Context, st *state.State) (dialer *ssh.Dialer, clusterID string, err error) {
	identity, err := s.store.Identity(ctx)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, "", err
	}
	options := ssh.Options{Settings: st.Cluster.SSH, Pins: s.store, Observer: true, Keys: s.loginKeys, Passphrases: s.passphrases}
	return fleet.NewDialer(options), identity.ClusterID, nil
}

// openJournal lets go of the store, since a follower may stay for days.
func (a *app) openJournal(ctx context.Context, nodeName string, q support.Query) (node slipway.Node, journal *support.Journal, err error) {
	var conn *ssh.Conn
	var clusterID string
	err = a.withStore(ctx, func(s *session) error {
		st, err := s.readCluster(ctx)
		if err != nil {
			return err
		}
		if node, err = pickNode(st, nodeName); err != nil {
			return err
		}
		var dialer *ssh.Dialer
		if dialer, clusterID, err = s.nodeAccess(ctx, st); err != nil {
			return err
		}
		conn, err = dialer.Dial(ctx, ssh.TargetOf(node))
		return err
	})
	if err == nil {
		journal, err = support.OpenJournal(ctx, conn, clusterID, q)
	}
	return node, journal, err
}

func (a *app) showJournal(ctx context.Context, nodeName string, q support.Query) error {
	node, journal, err := a.openJournal(ctx, nodeName, q)
	if err == nil {
		defer func() { _ = journal.Close() }()
		err = a.printJournal(journal, q)
	}
	if err != nil && node.Address != "" {
		return fmt.Errorf("%s: %w", node.Name(), err)
	}
	return err
}

func (a *app) printJournal(journal *support.Journal, q support.Query) error {
	if journal.Unused && !slices.Contains(journal.Installed, q.Service) {
		has := "it has " + serviceList(journal.Installed)
		if len(journal.Installed) == 0 {
			has = "it has no service yet, and `ckecli status` says why"
		}
		if !q.Follow {
			return fmt.Errorf("%s is not installed there, and has logged nothing; %s", q.Service, has)
		}
		a.line(markWaiting, "waiting for %s, which is not installed on this node; %s", q.Service, has)
	}
	if journal.NoSuchBoot {
		return errors.New("it has no journal of an earlier boot; journald keeps them only if the folder /var/log/journal exists")
	}
	out := bufio.NewWriter(a.stdout)
	for empty := true; ; empty = false {
		line, err := journal.ReadSlice('\n')
		_, _ = out.WriteString(printable(string(line))) // Flush reports a failure.
		if !hasLine(journal.Reader) {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		switch {
		case err == nil || errors.Is(err, bufio.ErrBufferFull):
		case !errors.Is(err, io.EOF):
			return err
		case empty && len(line) == 0 && q.Lines != 0:
			a.line(markWarning, "%s has logged nothing in that time", q.Service)
			return nil
		default:
			return nil
		}
	}
}

// hasLine reports whether the next line can be read without waiting.
func hasLine(r *bufio.Reader) bool {
	waiting, _ := r.Peek(r.Buffered()) // They are there.
	return slices.Contains(waiting, '\n')
}

// whileRead ends once the reader of a pipe has gone. A write would tell, but a quiet journal may bring none for hours.
func whileRead(ctx context.Context, output io.Writer) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if file, ok := output.(*os.File); ok {
		watched := []unix.PollFd{{Fd: int32(file.Fd())}}
		go func() {
			const milliseconds = 250
			for ctx.Err() == nil {
				if n, err := unix.Poll(watched, milliseconds); err == nil && n > 0 {
					if watched[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
						cancel()
					}
					return
				}
			}
		}()
	}
	return ctx, cancel
}
