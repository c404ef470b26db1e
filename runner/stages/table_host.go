package stages

import "github.com/muster-ops/muster/internal/task"

func hostKinds(site *Site) []task.Kind {
	return []task.Kind{
		{Mode: "Command", Type: "ExecuteCommand", New: func() task.Action { return &command{} }},
		{Mode: "Script", Type: "ExecuteScript", New: func() task.Action { return &scriptStage{site: site} }},
		{Mode: "File", Type: "Local", New: func() task.Action { return &urlToFile{fromURL: newFromURL(site)} }},
		{Mode: "File", Type: "RemoteFile", New: func() task.Action { return &urlToFolder{fromURL: newFromURL(site)} }},
		{Mode: "File", Type: "LocalFiles", New: func() task.Action { return &serverFiles{site: site} }},
		{Mode: "File", Type: "Content", New: func() task.Action { return &inlineFile{} }},
		{Mode: "File", Type: "Fetch", New: func() task.Action { return &fetchFiles{site: site, MaxSize: defaultFetchSize} }},
		{Mode: "Wait", Type: "Port", New: func() task.Action { return &waitForPort{Host: "localhost"} }},
		{Mode: "Wait", Type: "URL", New: func() task.Action { return &waitForURL{SSLVerify: true} }},
		{Mode: "Wait", Type: "Command", New: func() task.Action { return &waitForCommand{} }},
		{Mode: "Reboot", Type: "Reboot", New: func() task.Action { return &rebootHost{site: site} }},
		{Mode: "Facts", Type: "Gather", New: func() task.Action { return &gatherFacts{site: site} }},
	}
}
