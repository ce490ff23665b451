package cli

import "github.com/spf13/cobra"

func (a *app) logs() *cobra.Command {
	return &cobra.Command{Use: "logs", Hidden: true}
}
