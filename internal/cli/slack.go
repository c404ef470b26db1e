package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster-ops/muster/bot"
)

func (a *app) slackCommand() *cobra.Command {
	var url string
	manifest := &cobra.Command{
		Use: "manifest", Short: "Print the manifest from which to create the Slack app",
		RunE: func(*cobra.Command, []string) error {
			text, err := bot.Manifest(url)
			if err == nil {
				_, err = a.out.Write(text)
			}
			return err
		},
	}
	manifest.Flags().StringVar(&url, "url", "", "muster's public https `address`, to which Slack posts; without it the app uses Socket Mode")
	return noun("slack", "Set up the Slack app", manifest)
}
