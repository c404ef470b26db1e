package main

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"strings"

	"go.yaml.in/yaml/v4"
)

// execute runs one of the few execution functions that tests use.
func (m *minion) execute(ctx context.Context, job lowstate) (value any, retcode int) {
	first := func(name string) string {
		if len(job.Args) > 0 {
			return fmt.Sprint(job.Args[0])
		}
		text, _ := job.Kwargs[name].(string)
		return text
	}
	switch job.Function {
	case "test.ping":
		return true, 0
	case "test.false":
		return false, 0
	case "test.arg_clean":
		return object{"args": job.Args, "kwargs": job.Kwargs}, 0
	case "saltutil.find_job":
		if found, ok := m.running.Load(first("jid")); ok {
			return found, 0
		}
		return object{}, 0
	case "saltutil.kill_job":
		if found, ok := m.running.LoadAndDelete(first("jid")); ok {
			found.(runningJob).kill()
			return "Signal 9 sent to job " + first("jid") + " at pid 0", 0
		}
		return "", 0
	case "cmd.run":
		stdout, stderr, code := runShell(ctx, first("cmd"))
		return strings.TrimSpace(stdout + "\n" + stderr), code
	case "state.apply":
		return m.apply(ctx, first("mods"), job.Kwargs["test"] == true)
	}
	return "'" + job.Function + "' is not available.", 1
}

func runShell(ctx context.Context, script string) (stdout, stderr string, code int) {
	var out, errOut bytes.Buffer
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Stdout, cmd.Stderr = &out, &errOut
	_ = cmd.Run() // the exit code tells
	return strings.TrimSpace(out.String()), strings.TrimSpace(errOut.String()), cmd.ProcessState.ExitCode()
}

// apply knows SLS files whose states all have the form {ID: {cmd.run: [name: COMMAND]}}.
func (m *minion) apply(ctx context.Context, mods string, testRun bool) (value any, retcode int) {
	if mods == "" {
		return object{"no_|-states_|-states_|-None": object{"result": false, "changes": object{}, "__run_num__": 0,
			"comment": "No Top file or master_tops data matches found. Please see master log for details."}}, 2
	}
	states := object{}
	for sls := range strings.SplitSeq(mods, ",") {
		reply, err := m.send(request{SLS: sls})
		var file yaml.Node
		if err != nil || reply.SLS == "" || yaml.Unmarshal([]byte(reply.SLS), &file) != nil {
			return []string{fmt.Sprintf("No matching sls found for '%s' in env 'base'", sls)}, 1
		}
		if len(file.Content) == 0 {
			continue
		}
		for entries := file.Content[0].Content; len(entries) > 0; entries = entries[2:] {
			var declared map[string][]struct{ Name string }
			check(entries[1].Decode(&declared))
			command := declared["cmd.run"][0].Name
			state := object{"name": command, "__run_num__": len(states), "changes": object{}, "result": nil,
				"comment": fmt.Sprintf(`Command "%s" would have been executed`, command)}
			if !testRun {
				stdout, stderr, code := runShell(ctx, command)
				state["result"], state["comment"] = code == 0, fmt.Sprintf(`Command "%s" run`, command)
				state["changes"] = object{"retcode": code, "stdout": stdout, "stderr": stderr}
				if code != 0 {
					retcode = 2
				}
			}
			states["cmd_|-"+entries[0].Value+"_|-"+command+"_|-run"] = state
		}
	}
	if len(states) == 0 {
		retcode = 2
	}
	return states, retcode
}
