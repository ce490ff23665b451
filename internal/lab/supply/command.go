package supply

import (
	"fmt"

	"github.com/spf13/cobra"
)

// Command returns `cke-lab artifacts`.
func Command() *cobra.Command {
	var o Options
	cmd := &cobra.Command{
		Use:   "artifacts",
		Short: "Get Kubernetes and the other programs that the lab's hosts run",
		Long: `Fill an artifact directory without the official download sites, and print its path.

Kubernetes comes from conda-forge when micromamba finds that version there.
Everything else is built from its Go module. What is already there is kept.`,
		Example: "  cke-lab artifacts\n  cke-lab artifacts --kubernetes-version 1.37",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.Log = cmd.ErrOrStderr()
			set, err := Ensure(cmd.Context(), o)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), set.Dir)
			return err
		},
	}
	cmd.Flags().StringVar(&o.KubernetesVersion, "kubernetes-version", "",
		"Kubernetes version (default "+packagedKubernetes+" if conda-forge can supply it, else the newest)")
	cmd.Flags().StringVar(&o.Dir, "dir", "", "directory to fill (default $CKE_CACHE_DIR/artifacts, or slipway/artifacts in the user's cache)")
	return cmd
}
