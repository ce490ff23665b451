package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway"
	"github.com/slipway-k8s/slipway/internal/config"
	"github.com/slipway-k8s/slipway/internal/service"
	"github.com/slipway-k8s/slipway/internal/state"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/support"
)

var serviceAliases = map[string]service.Name{
	"kube-api": service.APIServer, "api": service.APIServer, "api-server": service.APIServer, "kcm": service.ControllerManager, "dns": service.NodeDNS,
}

// parseService also takes a unit's name, and a name without "kube-".
func parseService(word string) (service.Name, error) {
	name := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(word)), "cke-"), ".service")
	for _, meant := range []service.Name{service.Name(name), service.Name("kube-" + name), serviceAliases[name]} {
		if slices.Contains(service.All, meant) {
			return meant, nil
		}
	}
	return "", fmt.Errorf("there is no service %q; write `ckecli logs NODE SERVICE` with one of %s", word, serviceList(nil))
}

// serviceNames gives those of all services if there are none.
func serviceNames(services []service.Name) (names []string) {
	if len(services) == 0 {
		services = service.All
	}
	for _, name := range services {
		names = append(names, string(name))
	}
	return slices.Sorted(slices.Values(names))
}

func serviceList(services []service.Name) string { return strings.Join(serviceNames(services), ", ") }

// pickNode is findNode, with the right names in its error.
func pickNode(st *state.State, addressOrName string) (slipway.Node, error) {
	node, err := findNode(st, strings.TrimSpace(addressOrName))
	if err == nil {
		return node, nil
	}
	names := nodeNamesOf(st)
	if more := len(names) - maxListed; more > 0 {
		names = append(names[:maxListed], fmt.Sprintf("and %d more, which `ckecli cluster get` lists", more))
	}
	return node, fmt.Errorf("%w; it has %s", err, strings.Join(names, ", "))
}

func nodeNamesOf(st *state.State) (names []string) {
	for _, n := range allNodes(st) {
		names = append(names, n.Name())
	}
	return names
}

func (a *app) completeLogs(c *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
	switch len(args) {
	case 0:
		return a.completeNodes(c, args, begun)
	case 1:
		return beginningWith(serviceNames(nil), begun), cobra.ShellCompDirectiveNoFileComp
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

// completionPatience is how long a Tab waits for the store.
const completionPatience = 3 * time.Second

// completeNodes offers nothing if the store cannot be read or is on another machine, and makes none where there is none.
func (a *app) completeNodes(c *cobra.Command, _ []string, begun string) (names []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(c.Context(), completionPatience)
	defer cancel()
	cfg, err := config.LoadInstance(a.instance, a.configPath, a.stateDir)
	if err != nil || a.hostGiven || store.Absent(cfg) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if s, err := store.Open(ctx, cfg); err == nil {
		defer func() { _ = s.Close() }()
		if st, err := s.ReadState(ctx); err == nil {
			names = beginningWith(nodeNamesOf(st), begun)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func beginningWith(words []string, begun string) []string {
	return slices.DeleteFunc(words, func(word string) bool { return !strings.HasPrefix(word, begun) || word != oneLine(word) })
}

// lineCount is a number of lines, or all: in journalctl's word, or as kubectl's -1.
type lineCount int

func (n *lineCount) String() string { return "" }
func (n *lineCount) Type() string   { return "N" }

func (n *lineCount) Set(text string) error {
	number, err := strconv.ParseInt(text, 10, 32)
	if text == "all" {
		number, err = support.AllLines, nil
	}
	if err != nil || number < support.AllLines {
		return errors.New("give a number of lines, or all")
	}
	*n = lineCount(number)
	return nil
}

// sinceFlag reads a time without a zone as UTC, in which the lines are stamped.
type sinceFlag struct{ query *support.Query }

func (*sinceFlag) String() string { return "" }
func (*sinceFlag) Type() string   { return "TIME" }

func (f *sinceFlag) Set(text string) error {
	text = strings.TrimSpace(text)
	f.query.Since, f.query.Within = time.Time{}, 0
	for _, clock := range []string{"T15:04:05Z07:00", "T15:04:05Z0700", "T15:04:05", "T15:04", ""} {
		if at, err := time.Parse(time.DateOnly+clock, strings.Replace(text, " ", "T", 1)); err == nil && at.Unix() > 0 {
			f.query.Since = at
			return nil
		}
	}
	const longest = 10 * 365 * 24 * time.Hour
	var within lifetime
	span := strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")
	if _, err := strconv.Atoi(span); err == nil || within.Set(span) != nil || within <= 0 {
		return errors.New(`write it as 10m, 2h or 3d, or as 2030-01-02, "2030-01-02 15:04" (UTC) or 2030-01-02T15:04:05+09:00`)
	}
	f.query.Within = min(time.Duration(within), longest)
	return nil
}
