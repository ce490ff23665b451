package cli

import "github.com/spf13/cobra"

func (a *app) supportBundle() *cobra.Command {
	return &cobra.Command{Use: "support-bundle", Hidden: true}
}
