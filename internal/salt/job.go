package salt

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
)

// Job is a call of an execution function. Arguments are JSON values, and
// reach the function with their types through either transport.
type Job struct {
	Function string
	Args     []json.RawMessage
	Kwargs   map[string]json.RawMessage
}

var (
	functionPattern = regexp.MustCompile(`^[A-Za-z_]\w*\.\w+$`)
	kwargName       = regexp.MustCompile(`^[A-Za-z_][\w.-]*$`)
	// What Salt takes for a keyword argument, wherever it stands.
	kwargText  = regexp.MustCompile(`^[\pL_][\pL\pN_.-]*=([^=]|$)`)
	jidPattern = regexp.MustCompile(`^[0-9]{20}(_[0-9]+)?$`)
)

// Validate refuses a job that Salt would read as something else.
func (j Job) Validate() error {
	if !functionPattern.MatchString(j.Function) {
		return refusal.Invalid.Errorf("%q is not a Salt function. Write one as module.function, such as pkg.install.", j.Function)
	}
	for i, arg := range j.Args {
		var text string
		if json.Unmarshal(arg, &text) == nil && kwargText.MatchString(text) {
			return refusal.Invalid.Errorf("Salt would read argument %d of %s as a keyword argument, because it starts with name=. Pass it under kwargs, with the name of its parameter.", i+1, j.Function)
		}
	}
	for name := range j.Kwargs {
		if !kwargName.MatchString(name) {
			return refusal.Invalid.Errorf("%q is not the name of a keyword argument. Use letters, digits and underscores.", name)
		}
	}
	return nil
}

// Start publishes one job to all these minions and returns its id at once.
// It is not safe to repeat: after a refusal.Unavailable, the job may have started.
func (m *Master) Start(ctx context.Context, ids []string, job Job) (jid string, err error) {
	if err := job.Validate(); err != nil {
		return "", err
	}
	if len(ids) == 0 {
		return "", refusal.Invalid.Errorf("A Salt job needs at least one minion.")
	}
	if err := checkIDs(ids); err != nil {
		return "", err
	}
	if jid, err = m.via.publish(ctx, ids, job); err != nil {
		return "", err
	}
	if !jidPattern.MatchString(jid) {
		return "", refusal.NotFound.Errorf("The Salt master sent %s to nobody: none of the targets has an accepted key. Check `salt-key -L` on the master.", job.Function)
	}
	return jid, nil
}

// Results returns the results that have reached the master's job cache, by
// minion id. It needs only the job and its id, so it works after a restart.
// If the cache does not know the id, the error is a refusal.NotFound.
func (m *Master) Results(ctx context.Context, jid string, job Job) (map[string]Result, error) {
	if !jidPattern.MatchString(jid) {
		return nil, refusal.Invalid.Errorf("%q is not a Salt job id.", jid)
	}
	reply, err := m.via.listJob(ctx, jid)
	if err != nil {
		return nil, err
	}
	return parseJob(reply, jid, job)
}

func parseJob(reply []byte, jid string, job Job) (map[string]Result, error) {
	var listed struct {
		Error  string
		Result map[string]minionReturn
	}
	if err := decode("jobs.list_job", reply, &listed); err != nil {
		return nil, err
	}
	if listed.Error != "" {
		return nil, refusal.NotFound.Errorf("The Salt master has no record of job %s. Check that its job_cache is on, and that keep_jobs_seconds is longer than the job.", jid)
	}
	results := make(map[string]Result, len(listed.Result))
	for id, returned := range listed.Result {
		results[id] = judge(job, returned)
	}
	return results, nil
}

// Running returns those of ids that say they are still working on the job.
// The others have just finished, never got it, or are silent; the job cache
// looks the same for all of them until a result arrives.
func (m *Master) Running(ctx context.Context, jid string, ids []string) ([]string, error) {
	if err := checkIDs(ids); err != nil || len(ids) == 0 {
		return nil, err
	}
	replies, err := m.via.ask(ctx, ids, 3*time.Second, "saltutil.find_job", jid)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		var found struct{ JID string }
		return json.Unmarshal(replies[id], &found) != nil || found.JID != jid
	}), nil
}

// jobOn is a job on one minion.
type jobOn struct{ jid, id string }

// Kill kills the job's process on a minion, and fails unless that confirms it.
// On a minion without psutil, commands that the job started live on.
func (m *Master) Kill(ctx context.Context, jid, id string) error {
	if err := CheckID(id); err != nil {
		return err
	}
	unconfirmed, err := m.kills.Do(ctx, jobOn{jid, id})
	if err == nil && slices.Contains(unconfirmed[jid], id) {
		err = fmt.Errorf("the minion %s did not confirm that it stopped Salt job %s", id, jid)
	}
	return err
}

// kill returns, for each job, the minions that did not confirm.
func (m *Master) kill(ctx context.Context, jobs []jobOn) (map[string][]string, error) {
	unconfirmed := map[string][]string{}
	for _, job := range jobs {
		unconfirmed[job.jid] = append(unconfirmed[job.jid], job.id)
	}
	for jid := range unconfirmed {
		// Salt gives up halfway if one of the job's commands ends while it is killing them.
		for try := 0; try < 3 && len(unconfirmed[jid]) > 0; try++ {
			replies, err := m.via.ask(ctx, unconfirmed[jid], 3*time.Second, "saltutil.kill_job", jid)
			if err != nil {
				return nil, err
			}
			unconfirmed[jid] = slices.DeleteFunc(unconfirmed[jid], func(id string) bool {
				// "" is "no such job", which at first may also mean that it is still starting.
				return strings.HasPrefix(asText(replies[id]), "Signal ") || try > 0 && string(replies[id]) == `""`
			})
		}
	}
	return unconfirmed, nil
}

// excerpt makes outside text fit in a message: one line, of bounded length.
func excerpt(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > 300 {
		return string(runes[:300]) + "…"
	}
	return string(runes)
}

// lastLine returns the line of a Python traceback that names the error.
func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSuffix(excerpt(text[strings.LastIndexByte(text, '\n')+1:]), ".")
}

// JSON returns text, or a list of texts, as a job's argument.
func JSON[T string | []string](value T) json.RawMessage {
	encoded, _ := json.Marshal(value) // strings always encode
	return encoded
}
