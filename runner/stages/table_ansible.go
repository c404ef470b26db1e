package stages

import "github.com/muster-ops/muster/internal/task"

func ansibleKinds(site *Site) []task.Kind {
	return []task.Kind{
		{Mode: "Ansible", Type: "Playbook", New: func() task.Action { return &playbook{Forks: defaultForks, site: site} }},
	}
}
