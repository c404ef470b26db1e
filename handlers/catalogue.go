package handlers

import "github.com/muster-ops/muster/internal/api"

// catalogueRoutes are those for hosts, credentials, secrets, tasks and tokens.
func catalogueRoutes(r *Router) {
	r.Bind(api.PutHosts, r.Ops.PutHosts)
	r.Bind(api.EditHosts, r.Ops.EditHosts)
	r.Bind(api.ListHosts, r.Ops.ListHosts)
	r.Bind(api.ListHostBriefs, r.Ops.ListHostBriefs)
	r.Bind(api.GetHost, r.Ops.GetHost)
	r.Bind(api.DeleteHosts, r.Ops.DeleteHosts)
	r.Bind(api.TrustHost, r.Ops.TrustHost)
	r.Bind(api.RefreshFacts, r.Ops.RefreshFacts)

	r.Bind(api.PutCredential, r.Ops.PutCredential)
	r.Bind(api.ListCredentials, r.Ops.ListCredentials)
	r.Bind(api.DeleteCredential, r.Ops.DeleteCredential)
	r.Bind(api.PutSecret, r.Ops.PutSecret)
	r.Bind(api.ListSecrets, r.Ops.ListSecrets)
	r.Bind(api.DeleteSecret, r.Ops.DeleteSecret)

	r.Bind(api.PutTask, r.Ops.PutTask)
	r.Bind(api.ListTasks, r.Ops.ListTasks)
	r.Bind(api.GetTask, r.Ops.GetTask)
	r.Bind(api.DeleteTask, r.Ops.DeleteTask)

	r.Bind(api.CreateToken, r.Ops.CreateToken)
	r.Bind(api.ListTokens, r.Ops.ListTokens)
	r.Bind(api.RevokeToken, r.Ops.RevokeToken)
	r.Bind(api.WhoAmI, r.Ops.WhoAmI)
}
