package api

import (
	"net/http"

	"github.com/muster-ops/muster/internal/ops"
)

// The endpoints for a Slurm cluster. Each takes ?cluster= where the config has several.
var (
	ClusterInfo = Endpoint[ops.OnCluster, ops.ClusterInfo]{
		Method: http.MethodGet, Path: "/api/v1/slurm/info", Access: Viewer,
		Summary: "Get a cluster's version, and count each partition's nodes and jobs",
	}
	ClusterHealth = Endpoint[ops.OnCluster, ops.Diagnosis]{
		Method: http.MethodGet, Path: "/api/v1/slurm/health", Access: Viewer,
		Summary: "Check a cluster's controller, slurmrestd, accounting and login hosts",
	}
	ListNodes = Endpoint[ops.NodesRequest, ops.NodeList]{
		Method: http.MethodGet, Path: "/api/v1/slurm/nodes", Access: Viewer,
		Summary: "List a cluster's nodes, and group the unavailable ones by reason",
	}
	GetNode = Endpoint[ops.NodeRequest, ops.NodeDetail]{
		Method: http.MethodGet, Path: "/api/v1/slurm/nodes/:name", Access: Viewer,
		Summary: "Get a node with its jobs and history",
	}
	ListJobs = Endpoint[ops.QueueRequest, ops.JobList]{
		Method: http.MethodGet, Path: "/api/v1/slurm/jobs", Access: Viewer,
		Summary: "List a cluster's queue",
	}
	SubmitJob = Endpoint[ops.SubmitRequest, ops.Submitted]{
		Method: http.MethodPost, Path: "/api/v1/slurm/jobs", Access: Operator, Status: http.StatusCreated,
		Summary: "Submit a batch job as the caller's Unix account",
	}
	SlurmToken = Endpoint[ops.OnCluster, ops.SlurmToken]{
		Method: http.MethodPost, Path: "/api/v1/slurm/token", Access: Operator, Status: http.StatusCreated,
		Summary: "Mint a short-lived Slurm JWT for the caller's Unix account",
	}
)
