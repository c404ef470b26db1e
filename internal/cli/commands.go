package cli

import "github.com/spf13/cobra"

// commands lists the commands under their headings in the help, one line each.
func (a *app) commands() []section {
	return []section{
		{"Running", []*cobra.Command{
			a.runCommand(),
			a.execCommand(),
			a.statusCommand(),
			a.runsCommand(),
			a.watchCommand(),
			a.logsCommand(),
		}},
		{"Steering", []*cobra.Command{
			a.cancelCommand(),
			a.retryCommand(),
			a.resolveCommand(),
			a.approveCommand(),
			a.rejectCommand(),
			a.pauseCommand(),
			a.resumeCommand(),
		}},
		{"Clusters", []*cobra.Command{
			a.scaleUpCommand(),
			a.scaleDownCommand(),
			a.maintainCommand(),
			a.adoptCommand(),
			a.poolsCommand(),
			a.infoCommand(),
			a.nodesCommand(),
			a.nodeCommand(),
			a.queueCommand(),
			a.submitCommand(),
			a.slurmTokenCommand(),
			a.healthCommand(),
			a.poolCommand(),
			a.slinkyCommand(),
		}},
		{"What is stored", []*cobra.Command{
			a.hostCommand(),
			a.inventoryCommand(),
			a.taskCommand(),
			a.scheduleCommand(),
			a.hookCommand(),
			a.credentialCommand(),
			a.secretCommand(),
			a.tokenCommand(),
			a.auditCommand(),
		}},
		{"The server", []*cobra.Command{
			a.serveCommand(),
			a.initCommand(),
			a.checkCommand(),
			a.doctorCommand(),
			a.slackCommand(),
			a.backupCommand(),
			a.restoreCommand(),
			a.importCommand(),
			a.whoamiCommand(),
			a.versionCommand(),
		}},
	}
}
