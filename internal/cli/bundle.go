package cli

import "github.com/spf13/cobra"

func (a *app) bundle() *cobra.Command {
	return &cobra.Command{Use: "bundle", Hidden: true}
}
