package slurm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	restTimeout = 30 * time.Second
	// maxRESTAnswer holds the node list of the largest clusters.
	maxRESTAnswer = 256 << 20
)

// MintToken signs a JWT for a user with the cluster's HS256 key.
func MintToken(key []byte, user string, now time.Time, lifetime time.Duration) (string, error) {
	claims := jwt.MapClaims{"sun": user, "iat": now.Unix(), "exp": now.Add(lifetime).Unix()}
	return jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(key)
}

// APIVersion is the newest version of the REST API that a release serves.
func (r Release) APIVersion() string {
	version := 38
	for ; !r.Before(22, 6); r = r.previous() {
		version++
	}
	return "v0.0." + strconv.Itoa(version)
}

// REST is slurmrestd, as one user.
type REST struct {
	URL string
	// Version is such as "v0.0.42".
	Version string
	User    string
	Token   string
}

// restAnswer is what every version's answers have in common.
type restAnswer struct {
	JobID  json.Number `json:"job_id"`
	Errors []struct{ Error, Description string }
}

// restError is an answer in which slurmrestd itself says what is wrong.
type restError struct{ text string }

func (e *restError) Error() string { return e.text }

func (r REST) call(ctx context.Context, method, path string, body []byte) (restAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, restTimeout)
	defer cancel()
	var answer restAnswer
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(r.URL, "/")+"/slurm/"+r.Version+path, bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("X-SLURM-USER-NAME", r.User)
	request.Header.Set("X-SLURM-USER-TOKEN", r.Token)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // slurmrestd drops idle connections without a word
	// A redirect would carry the token to wherever it points.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return answer, fmt.Errorf("slurmrestd does not answer: %w. Check that it runs, and the cluster's slurmrestd.url", err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(io.LimitReader(response.Body, maxRESTAnswer)).Decode(&answer); err != nil {
		return answer, fmt.Errorf("slurmrestd answered %s with no JSON. Check the cluster's slurmrestd.url and apiVersion (now %s), and that it runs with rest_auth/jwt",
			response.Status, r.Version)
	}
	// The status is 200 for some failures.
	var complaints []string
	for _, e := range answer.Errors {
		complaints = append(complaints, cmp.Or(e.Error, e.Description))
	}
	if len(complaints) > 0 || response.StatusCode != http.StatusOK {
		return answer, &restError{cmp.Or(strings.Join(complaints, "; "), response.Status)}
	}
	return answer, nil
}

// Check proves that slurmrestd reaches the controller with this token. Its own
// ping would not: newer releases answer that whatever the token.
func (r REST) Check(ctx context.Context) error {
	_, err := r.call(ctx, http.MethodGet, "/partitions", nil)
	if _, said := errors.AsType[*restError](err); said {
		return fmt.Errorf("slurmrestd cannot use the controller: %w. Check that slurmctld runs, and that the controller's jwt_key is the one in slurmrestd.jwtKeyFile, or the one that signed slinky.token", err)
	}
	return err
}

// restJob is a job description. Each version refuses or ignores the others' fields.
type restJob struct {
	Name      string `json:"name,omitempty"`
	Partition string `json:"partition,omitempty"`
	Account   string `json:"account,omitempty"`
	QOS       string `json:"qos,omitempty"`
	Comment   string `json:"comment,omitempty"`
	Dir       string `json:"current_working_directory"`
	Minutes   int    `json:"time_limit,omitempty"`
	Nodes     int    `json:"minimum_nodes,omitempty"`
	CPUs      int    `json:"cpus_per_task,omitempty"`
	MemoryMB  int    `json:"memory_per_node,omitempty"`
	// Environment is an object up to v0.0.38, and a list after.
	Environment json.RawMessage `json:"environment"`
	Gres        string          `json:"gres,omitempty"`
	TresPerNode string          `json:"tres_per_node,omitempty"`
	Script      string          `json:"script,omitempty"`
}

// Submit queues a job and returns its id. It is not safe to repeat.
func (r REST) Submit(ctx context.Context, user User, s Submission) (string, error) {
	body, err := r.submission(user, s)
	if err != nil {
		return "", err
	}
	answer, err := r.call(ctx, http.MethodPost, "/job/submit", body)
	if number(answer.JobID.String()) > 0 {
		// Release 22.05 adds an error to a job that it has queued but has no node for yet, as in an empty pool.
		return answer.JobID.String(), nil
	}
	if said, ok := errors.AsType[*restError](err); ok {
		return submittedID("slurmrestd: " + said.text)
	} else if err != nil {
		return "", err
	}
	return submittedID(answer.JobID.String())
}

func (r REST) submission(user User, s Submission) (body []byte, err error) {
	request := struct {
		Script string  `json:"script,omitempty"`
		Job    restJob `json:"job"`
	}{Job: restJob{
		Name: cmp.Or(s.Name, "sbatch"), Partition: s.Partition, Account: s.Account, QOS: s.QOS, Comment: s.Comment, Dir: cmp.Or(s.Dir, user.Home),
		Minutes: s.Minutes, Nodes: s.Nodes, CPUs: s.CPUs, MemoryMB: s.MemoryMB,
	}}
	job, version := &request.Job, number(strings.TrimPrefix(r.Version, "v0.0."))
	if version < 40 {
		request.Script = s.text()
	} else {
		job.Script = s.text()
	}
	switch gpus := "gpu:" + strconv.Itoa(s.GPUs); {
	case s.GPUs == 0:
	case version < 39:
		job.Gres = gpus
	case version == 39:
		job.TresPerNode = "gres:" + gpus
	default:
		job.TresPerNode = "gres/" + gpus
	}
	if version < 39 {
		variables := map[string]string{}
		for _, variable := range user.environment() {
			name, value, _ := strings.Cut(variable, "=")
			variables[name] = value
		}
		job.Environment, err = json.Marshal(variables)
	} else {
		job.Environment, err = json.Marshal(user.environment())
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(request)
}
