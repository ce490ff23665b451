package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/clusterfile"
	"github.com/slipway-k8s/slipway/internal/store"
	"github.com/slipway-k8s/slipway/internal/yamlfile"
	"github.com/slipway-k8s/slipway/sabakan"
)

const maxVariablesSize = 1 << 20

func (a *app) sabakan() *cobra.Command {
	c := group("sabakan", "Make the cluster file from an inventory of machines",
		a.sabakanPlan(), a.sabakanSetURL(), a.sabakanGetURL(), a.sabakanSetTemplate(), a.sabakanGetTemplate())
	c.AddCommand(a.variablesCommands(store.SabakanVariables)...)
	c.AddCommand(a.switchOf("cluster generation", store.SabakanDisabledKey, func(ctx context.Context, s *store.Store) (bool, error) {
		return s.SabakanDisabled(ctx)
	})...)
	return c
}

func (a *app) sabakanSetURL() *cobra.Command {
	c := &cobra.Command{
		Use: "set-url URL", Short: "Store the URL of sabakan, or of a JSON inventory", Args: arguments(1, 1),
		Example: "  ckecli sabakan set-url http://localhost:10080\n  ckecli sabakan set-url --json /etc/cke/machines.json",
	}
	isDocument := c.Flags().Bool("json", false, "URL is that of a JSON list of machines, or the path of one on the controller's host")
	c.RunE = a.onStore(func(ctx context.Context, s *session, args []string) error {
		parse := sabakan.GraphQLURL
		if *isDocument {
			parse = sabakan.DocumentURL
		}
		url, err := parse(args[0])
		if err != nil {
			return err
		}
		return s.store.PutSetting(ctx, store.SabakanURL, url)
	})
	return c
}

func (a *app) sabakanGetURL() *cobra.Command {
	return &cobra.Command{
		Use: "get-url", Short: "Print the URL of the inventory", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			url, err := s.store.Setting(ctx, store.SabakanURL)
			if err == nil {
				_, err = fmt.Fprintln(a.stdout, url)
			}
			return orSetWith(err, "set-url")
		}),
	}
}

func (a *app) sabakanSetTemplate() *cobra.Command {
	c := &cobra.Command{
		Use: "set-template FILE", Short: "Check and store a cluster file whose nodes are patterns", Args: arguments(1, 1),
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			template, warnings, err := a.readTemplate(args[0])
			if err := a.reportProblems(args[0], warnings, err); err != nil {
				return err
			}
			st, err := s.store.ReadState(ctx)
			if err != nil {
				return err
			}
			if err := st.CheckCredentials(template); err != nil {
				return err
			}
			return s.store.PutSabakanTemplate(ctx, template)
		}),
	}
	a.strictFlag(c)
	return c
}

func (a *app) sabakanGetTemplate() *cobra.Command {
	return &cobra.Command{
		Use: "get-template", Short: "Print the stored template", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			template, err := s.store.SabakanTemplate(ctx)
			if err != nil {
				return orSetWith(err, "set-template")
			}
			text, err := clusterfile.Marshal(&template)
			if err == nil {
				_, err = a.stdout.Write(text)
			}
			return err
		}),
	}
}

func (a *app) variablesCommands(setting store.Setting) []*cobra.Command {
	set := &cobra.Command{
		Use: "set-variables FILE", Short: "Store the JSON variables of the query to sabakan", Args: arguments(1, 1),
		RunE: a.onStore(func(ctx context.Context, s *session, args []string) error {
			text, err := a.loadVariables(args[0])
			if err != nil {
				return err
			}
			return s.store.PutSetting(ctx, setting, string(text))
		}),
	}
	a.strictFlag(set)
	return []*cobra.Command{set, {
		Use: "get-variables", Short: "Print the stored variables as they were written", Args: arguments(0, 0),
		RunE: a.onStore(func(ctx context.Context, s *session, _ []string) error {
			text, err := s.store.Setting(ctx, setting)
			if err == nil {
				_, err = io.WriteString(a.stdout, text)
			}
			return orSetWith(err, "set-variables")
		}),
	}}
}

// loadVariables returns the file's own bytes, unless its encoding keeps them from being JSON.
func (a *app) loadVariables(path string) ([]byte, error) {
	file, err := a.files.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxVariablesSize+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxVariablesSize {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxVariablesSize>>20)
	}
	clean, problem := yamlfile.Text(text)
	if problem != nil {
		return nil, fmt.Errorf("%s: %s", path, problem.Message)
	}
	if !json.Valid(text) {
		text = clean
	}
	_, warning, err := sabakan.ParseVariables(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if warning != "" {
		a.line(markWarning, "%s: %s", path, warning)
		return text, a.refuseIfStrict(path, 1)
	}
	return text, nil
}

func orSetWith(err error, command string) error {
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("%w: nothing has been stored with %s", err, command)
	}
	return err
}
