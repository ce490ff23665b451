package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/slipway-k8s/slipway/internal/clusterschema"
)

func (a *app) schema() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the JSON Schema of cluster.yml, for editors", Args: arguments(0, 0),
		Long: `Print the JSON Schema of cluster.yml, with which an editor completes keys and marks mistakes.

For an editor that runs yaml-language-server, save it beside cluster.yml and begin that file with:

  # yaml-language-server: $schema=./cluster.schema.json

The packages install a copy at ` + clusterschema.InstalledPath + `.`,
		Example: "  ckecli schema > cluster.schema.json",
		RunE: func(*cobra.Command, []string) error {
			_, err := io.WriteString(a.stdout, clusterschema.JSON)
			return err
		},
	}
}
