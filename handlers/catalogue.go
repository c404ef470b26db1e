package handlers

import "github.com/muster-ops/muster/internal/api"

// catalogueRoutes are those for hosts, credentials, secrets, tasks and tokens.
func catalogueRoutes(r *Router) {
	Bind(r, api.PutHosts, r.Ops.PutHosts)
	Bind(r, api.EditHosts, r.Ops.EditHosts)
	Bind(r, api.ListHosts, r.Ops.ListHosts)
	Bind(r, api.ListHostBriefs, r.Ops.ListHostBriefs)
	Bind(r, api.GetHost, r.Ops.GetHost)
	Bind(r, api.DeleteHosts, r.Ops.DeleteHosts)
	Bind(r, api.TrustHost, r.Ops.TrustHost)
	Bind(r, api.RefreshFacts, r.Ops.RefreshFacts)

	Bind(r, api.PutCredential, r.Ops.PutCredential)
	Bind(r, api.ListCredentials, r.Ops.ListCredentials)
	Bind(r, api.DeleteCredential, r.Ops.DeleteCredential)
	Bind(r, api.PutSecret, r.Ops.PutSecret)
	Bind(r, api.ListSecrets, r.Ops.ListSecrets)
	Bind(r, api.DeleteSecret, r.Ops.DeleteSecret)

	Bind(r, api.PutTask, r.Ops.PutTask)
	Bind(r, api.ListTasks, r.Ops.ListTasks)
	Bind(r, api.GetTask, r.Ops.GetTask)
	Bind(r, api.DeleteTask, r.Ops.DeleteTask)

	Bind(r, api.CreateToken, r.Ops.CreateToken)
	Bind(r, api.ListTokens, r.Ops.ListTokens)
	Bind(r, api.RevokeToken, r.Ops.RevokeToken)
	Bind(r, api.WhoAmI, r.Ops.WhoAmI)
}
