package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/slipway-k8s/slipway/internal/kube"
	"github.com/slipway-k8s/slipway/internal/smoke"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/op/runtime"
)

const (
	smokeUser = "cke:smoke-test"
	// smokeCredentialSlack covers the default timeout and the cleanup of the largest cluster.
	smokeCredentialSlack = 30 * time.Minute
)

func (a *app) smokeTest() *cobra.Command {
	c := &cobra.Command{
		Use: "smoke-test [NODE... | -l SELECTOR]", Short: "Check that pods, their network, Services, DNS, logs and exec work on each node",
		Long: `Check that pods, their network, Services, DNS, logs and exec work on each node.

It runs a small pod on each node, in a namespace of its own that it deletes afterwards. It pulls no image.
A cordoned node is left out unless it is named. It exits 1 if a check fails, or if the test is cut short.`,
		Example: "  ckecli smoke-test\n  ckecli smoke-test w1 w2\n  ckecli smoke-test -l rack=7 -o json",
	}
	options := smoke.Options{Image: runtime.PauseImage, Progress: func(format string, args ...any) { a.line(markDoing, format, args...) }}
	selector := c.Flags().StringP("selector", "l", "", "test the nodes whose labels match, as for kubectl")
	c.Flags().DurationVar(&options.Timeout, "timeout", 0, "how long the checks may take (default 2m, and 1m more for every 500 nodes)")
	format := outputFlag(c, "the format (default table)", "table", "json")
	c.RunE = func(c *cobra.Command, args []string) (err error) {
		if c.Flags().Changed("timeout") && options.Timeout <= 0 {
			return fmt.Errorf("--timeout must be positive, not %s", options.Timeout)
		}
		if c.Flags().Changed("selector") {
			if len(args) > 0 {
				return errors.New("give either nodes or --selector")
			}
			if options.Selector, err = labels.Parse(*selector); err != nil {
				return fmt.Errorf("--selector: %w", err)
			} else if options.Selector.Empty() {
				return errors.New("--selector is empty; to test every node, leave it out")
			}
		}
		return a.withStore(c.Context(), func(s *session) error { return s.runSmokeTest(c.Context(), options, args, format.value == "json") })
	}
	return c
}

func (s *session) runSmokeTest(ctx context.Context, options smoke.Options, names []string, asJSON bool) error {
	st, err := s.readCluster(ctx)
	if err != nil {
		return err
	}
	options.Cluster = st.Cluster
	for _, name := range names {
		n, found := st.Cluster.FindNode(name)
		if !found {
			return fmt.Errorf("cluster %s has no node %q; `ckecli status` lists its nodes", st.Cluster.Name, name)
		}
		options.Nodes = append(options.Nodes, n)
	}
	// Either would end the program before its cleanup, and Ctrl-C also ends the reader of a pipe.
	unheeded := make(chan os.Signal, 1)
	signal.Notify(unheeded, syscall.SIGPIPE, syscall.SIGHUP)
	defer signal.Stop(unheeded)

	var report *smoke.Report
	err = s.withAPIAs(ctx, smokeUser, options.Timeout+smokeCredentialSlack, func(client *kube.Client, _ *state.State) (err error) {
		report, err = smoke.Run(ctx, client, options)
		return err
	})
	switch {
	case err != nil:
		return err
	case asJSON:
		err = writeJSON(s.stdout, report, "  ")
	default:
		err = smokePage(report).writeTo(s.stdout)
	}
	switch {
	case err != nil || report.Passed:
		return err
	case report.Error != "":
		return errors.New(report.Error)
	}
	return exitCode(1)
}
