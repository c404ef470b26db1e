package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

// The endpoints for hosts.
var (
	PutHosts = Endpoint[ops.HostsRequest, ops.HostsStored]{
		Method: http.MethodPost, Path: "/api/v1/hosts", Access: Admin, MaxBody: LargeBody,
		Summary: "Add hosts, or replace those of the same name",
	}
	EditHosts = Endpoint[ops.HostEdit, ops.HostsChanged]{
		Method: http.MethodPatch, Path: "/api/v1/hosts", Access: Admin,
		Summary: "Change the groups, labels, credential or jump host of hosts",
	}
	ListHosts = Endpoint[ops.HostListRequest, store.Page[store.Host]]{
		Method: http.MethodGet, Path: "/api/v1/hosts", Access: Viewer,
		Summary: "List hosts",
	}
	ListHostBriefs = Endpoint[ops.HostListRequest, store.Page[store.HostBrief]]{
		Method: http.MethodGet, Path: "/api/v1/brief/hosts", Access: Viewer,
		Summary: "List hosts with only what a table shows of each",
	}
	GetHost = Endpoint[ops.Named, store.Host]{
		Method: http.MethodGet, Path: "/api/v1/hosts/:name", Access: Viewer,
		Summary: "Get a host with its facts",
	}
	DeleteHosts = Endpoint[ops.Named, ops.HostsChanged]{
		Method: http.MethodDelete, Path: "/api/v1/hosts/:name", Access: Admin,
		Summary: "Delete a host, or those of a host list",
	}
	TrustHost = Endpoint[ops.TrustRequest, store.Host]{
		Method: http.MethodPost, Path: "/api/v1/hosts/:name/trust", Access: Admin,
		Summary: "Pin a host's new SSH key",
	}
	RefreshFacts = Endpoint[ops.FactsRequest, store.Run]{
		Method: http.MethodPost, Path: "/api/v1/facts", Access: Operator, Status: http.StatusAccepted,
		Summary: "Start a run that reads hosts' facts again",
	}
)

// The endpoints for credentials and secrets.
var (
	PutCredential = Endpoint[ops.CredentialRequest, store.Credential]{
		Method: http.MethodPut, Path: "/api/v1/credentials/:name", Access: Admin,
		Summary: "Store a named login",
	}
	ListCredentials = Endpoint[store.Paging, store.Page[store.Credential]]{
		Method: http.MethodGet, Path: "/api/v1/credentials", Access: Viewer,
		Summary: "List credentials, without their secrets",
	}
	DeleteCredential = Endpoint[ops.Named, ops.None]{
		Method: http.MethodDelete, Path: "/api/v1/credentials/:name", Access: Admin,
		Summary: "Delete a credential that nothing uses",
	}
	PutSecret = Endpoint[ops.SecretRequest, store.Secret]{
		Method: http.MethodPut, Path: "/api/v1/secrets/:name", Access: Admin,
		Summary: "Store a secret for stages to use",
	}
	ListSecrets = Endpoint[store.Paging, store.Page[store.Secret]]{
		Method: http.MethodGet, Path: "/api/v1/secrets", Access: Viewer,
		Summary: "List the names of the secrets",
	}
	DeleteSecret = Endpoint[ops.Named, ops.None]{
		Method: http.MethodDelete, Path: "/api/v1/secrets/:name", Access: Admin,
		Summary: "Delete a secret that nothing uses",
	}
)

// The endpoints for tasks.
var (
	PutTask = Endpoint[ops.TaskRequest, ops.TaskSummary]{
		Method: http.MethodPut, Path: "/api/v1/tasks/:name", Access: Admin, MaxBody: LargeBody,
		Summary: "Check and store a task",
	}
	ListTasks = Endpoint[store.Paging, store.Page[ops.TaskSummary]]{
		Method: http.MethodGet, Path: "/api/v1/tasks", Access: Viewer,
		Summary: "List the stored tasks",
	}
	GetTask = Endpoint[ops.Named, ops.TaskDetail]{
		Method: http.MethodGet, Path: "/api/v1/tasks/:name", Access: Viewer,
		Summary: "Get a stored or built-in task with its text",
	}
	DeleteTask = Endpoint[ops.Named, ops.None]{
		Method: http.MethodDelete, Path: "/api/v1/tasks/:name", Access: Admin,
		Summary: "Delete a task that nothing uses",
	}
)

// The endpoints for API tokens.
var (
	CreateToken = Endpoint[ops.TokenRequest, ops.NewToken]{
		Method: http.MethodPost, Path: "/api/v1/tokens", Access: Admin, Status: http.StatusCreated,
		Summary: "Make an API token, whose text is shown once",
	}
	ListTokens = Endpoint[store.Paging, store.Page[store.Token]]{
		Method: http.MethodGet, Path: "/api/v1/tokens", Access: Admin,
		Summary: "List the API tokens",
	}
	RevokeToken = Endpoint[ops.Named, ops.None]{
		Method: http.MethodDelete, Path: "/api/v1/tokens/:name", Access: Admin,
		Summary: "Revoke an API token",
	}
	WhoAmI = Endpoint[ops.None, ops.Identity]{
		Method: http.MethodGet, Path: "/api/v1/whoami", Access: Viewer,
		Summary: "Get the caller's own identity and rights",
	}
)
