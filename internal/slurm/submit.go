package slurm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/muster-ops/muster/internal/plain"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/internal/shell"
)

// MaxScript is the longest job script, in bytes. It must fit into one argument of a command.
const MaxScript = 24 << 10

// jobPath is the PATH that a submitted job starts with.
const jobPath = "/usr/local/bin:/usr/bin:/bin"

// Submission is a batch job. Whatever is zero is left to the script and the cluster's defaults.
type Submission struct {
	// Script gets "#!/bin/sh" unless it starts with "#!".
	Script    string `json:"script" yaml:"script"`
	Name      string `json:"name,omitempty" yaml:"name"`
	Partition string `json:"partition,omitempty" yaml:"partition"`
	Account   string `json:"account,omitempty" yaml:"account"`
	QOS       string `json:"qos,omitempty" yaml:"qos"`
	// Dir is where the job runs and writes its output. The default is the user's home.
	Dir     string `json:"dir,omitempty" yaml:"dir"`
	Minutes int    `json:"minutes,omitempty" yaml:"minutes"`
	Nodes   int    `json:"nodes,omitempty" yaml:"nodes"`
	// CPUs is for each task; GPUs and MemoryMB are for each node.
	CPUs     int `json:"cpus,omitempty" yaml:"cpus"`
	GPUs     int `json:"gpus,omitempty" yaml:"gpus"`
	MemoryMB int `json:"memoryMB,omitempty" yaml:"memoryMB"`
	// Comment marks the job, so that FindJob can tell whether it was submitted.
	Comment string `json:"-" yaml:"-"`
}

// Validate refuses a submission that Slurm would not read as it was meant.
func (s Submission) Validate() error {
	switch {
	case strings.TrimSpace(s.Script) == "":
		return refusal.Invalid.Errorf("script is empty. Give the job something to run.")
	case len(s.Script) > MaxScript:
		return refusal.TooLarge.Errorf("script has %d bytes and the limit is %d. Put it on the cluster and submit a line that runs it.", len(s.Script), MaxScript)
	case strings.ContainsRune(s.Script, 0):
		return refusal.Invalid.Errorf("script holds a NUL byte. Save it as UTF-8 text.")
	case min(s.Minutes, s.Nodes, s.CPUs, s.GPUs, s.MemoryMB) < 0:
		return refusal.Invalid.Errorf("minutes, nodes, cpus, gpus and memoryMB cannot be negative.")
	case s.Dir != "" && !strings.HasPrefix(s.Dir, "/"):
		return refusal.Invalid.Errorf("dir must be an absolute path on the cluster, not %.80q.", s.Dir)
	}
	if names := s.Name + s.Partition + s.Account + s.QOS + s.Dir; len(names) > 4096 || strings.ContainsFunc(names, func(r rune) bool { return r < ' ' }) {
		return refusal.Invalid.Errorf("name, partition, account, qos and dir must each be one short line of text.")
	}
	return nil
}

// text is the script as Slurm takes it, whatever editor saved it.
func (s Submission) text() string {
	script := plain.Text(s.Script)
	if trimmed := strings.TrimLeft(script, " \t\n"); strings.HasPrefix(trimmed, "#!") {
		script = trimmed
	} else {
		script = "#!/bin/sh\n" + script
	}
	return strings.TrimSuffix(script, "\n") + "\n"
}

// HasDirectives reports whether the script has #SBATCH lines. Only sbatch reads
// them; slurmrestd would run the job without.
func (s Submission) HasDirectives() bool { return strings.Contains(s.text(), "\n#SBATCH") }

// User is a Unix account on the controller.
type User struct {
	Name, Home string
	ID         int
}

func (u User) environment() []string {
	return []string{"HOME=" + u.Home, "USER=" + u.Name, "LOGNAME=" + u.Name, "PATH=" + jobPath}
}

// User looks up an account. One that does not exist is a refusal.
func (c *Cluster) User(ctx context.Context, name string) (User, error) {
	out, err := c.call(ctx, "look up the user "+name, shell.Join("getent", "passwd", "--", name)+" || :")
	if err != nil {
		return User{}, err
	}
	fields := strings.Split(out[0], ":")
	if len(fields) != 7 {
		return User{}, refusal.Invalid.Errorf("The controller has no user %q. Ask an admin to correct your unixUser.", name)
	}
	return User{Name: fields[0], ID: number(fields[2]), Home: fields[5]}, nil
}

// RejectedError says that Slurm refused a job, which therefore does not exist.
// After any other error from a submission, the job may exist.
type RejectedError struct{ Why string }

func (e *RejectedError) Error() string { return "Slurm refused the job: " + e.Why }

// Submit queues a job as user with sbatch, and returns its id. Unlike the rest
// of this package, it is not safe to repeat.
func (c *Cluster) Submit(ctx context.Context, user User, s Submission) (string, error) {
	argv := []string{"--parsable", "--chdir=" + user.Home}
	for _, option := range [][2]string{
		{"--chdir=", s.Dir}, {"--job-name=", s.Name}, {"--partition=", s.Partition}, {"--account=", s.Account}, {"--qos=", s.QOS},
		{"--comment=", s.Comment}, {"--time=", strconv.Itoa(s.Minutes)}, {"--nodes=", strconv.Itoa(s.Nodes)},
		{"--cpus-per-task=", strconv.Itoa(s.CPUs)}, {"--gres=gpu:", strconv.Itoa(s.GPUs)}, {"--mem=", strconv.Itoa(s.MemoryMB)},
	} {
		if option[1] != "" && option[1] != "0" {
			argv = append(argv, option[0]+option[1])
		}
	}
	// Starting in the home folder, where it exists here, lets a script's own --chdir win.
	enter := "if cd " + shell.Quote(user.Home) + " 2>/dev/null; then set -- " + shell.Join(argv[2:]...) + "; else set -- " + shell.Join(argv[1:]...) + "; fi\n"
	// sbatch hands its whole environment to the job, so it gets none of root's.
	out, err := c.runOnce.call(ctx, "submit the job", enter+"printf %s "+shell.Quote(s.text())+" | as "+shell.Quote(user.Name)+
		` env -i ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"} `+shell.Join(user.environment()...)+` "$(command -v sbatch)" `+argv[0]+` "$@" 2>&1 || :`)
	if err != nil {
		return "", err
	}
	return submittedID(out[0])
}

var jobIDLine = regexp.MustCompile(`(?m)^(\d+)(;\S+)?$`)

// submittedID reads what "sbatch --parsable" printed.
func submittedID(out string) (string, error) {
	if match := jobIDLine.FindStringSubmatch(out); match != nil {
		return match[1], nil
	}
	if strings.Contains(out, "timed out") || strings.Contains(out, "Zero Bytes") {
		return "", errors.New("the controller did not answer the submission: " + oneLine(out))
	}
	return "", &RejectedError{Why: oneLine(out)}
}

// FindJob returns the id of the user's job with that comment, or "" if the controller remembers none.
func (c *Cluster) FindJob(ctx context.Context, user, comment string) (string, error) {
	out, err := c.call(ctx, "look for the job", shell.Join("squeue", "-a", "-h", "-t", "all", "-u", user, "-o", "%F %k"))
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(out[0]) {
		if id, text, _ := strings.Cut(strings.TrimSpace(line), " "); text == comment {
			return id, nil
		}
	}
	return "", nil
}

// Cancel ends a job. One that has ended already is no error.
func (c *Cluster) Cancel(ctx context.Context, id string) error {
	_, err := c.Run(ctx, "", "scancel", "--quiet", id)
	return err
}

// JobStatus is where one job stands. For an array, it is that of the task that
// matters most: one that has not ended, else one that failed.
type JobStatus struct {
	State, Reason string
	ExitCode      int
}

// Ended reports whether the job will not run again.
func (s JobStatus) Ended() bool {
	switch s.State {
	case "COMPLETED", "FAILED", "CANCELLED", "TIMEOUT", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "DEADLINE", "PREEMPTED":
		return true
	default:
		return false
	}
}

// Succeeded reports whether the job ran to its end with exit code 0.
func (s JobStatus) Succeeded() bool { return s.State == "COMPLETED" && s.ExitCode == 0 }

// ErrJobForgotten says that neither the controller nor accounting knows a job.
// The controller forgets one MinJobAge after its end.
var ErrJobForgotten = errors.New("Slurm no longer has a record of the job")

// JobStatus reads one job's state: from the controller, and from accounting for
// whatever the controller has forgotten.
func (c *Cluster) JobStatus(ctx context.Context, id string) (JobStatus, error) {
	id = shell.Quote(id)
	out, err := c.call(ctx, "read job "+id, `if ! answer=$(squeue -a -h -t all -j `+id+` -O 'State:|,exit_code:|,Reason:' 2>&1); then
	case $answer in *"Invalid job id"*) answer= ;; *) echo "$answer" >&2; exit 1 ;; esac
fi
if [ -n "$answer" ]; then echo "$answer"; else sacct -n -X -P -j `+id+` -o State,ExitCode 2>/dev/null || :; fi`)
	if err != nil {
		return JobStatus{}, err
	}
	return parseJobStatus(out[0])
}

func parseJobStatus(text string) (JobStatus, error) {
	var worst JobStatus
	for line := range strings.Lines(text) {
		fields := strings.SplitN(line+"|", "|", 3)
		if len(fields) < 3 {
			continue
		}
		state, _, _ := strings.Cut(fields[0], " ") // accounting says "CANCELLED by 0"
		status := JobStatus{State: state, ExitCode: number(fields[1]), Reason: clean(strings.TrimSuffix(fields[2], "|"))}
		if !strings.Contains(fields[1], ":") {
			status.ExitCode >>= 8 // squeue prints the status that wait returned
		}
		if worst.State == "" || worst.Ended() && !status.Ended() || worst.Succeeded() {
			worst = status
		}
	}
	if worst.State == "" {
		return worst, ErrJobForgotten
	}
	return worst, nil
}

// Token has the controller mint a JWT for a user.
func (c *Cluster) Token(ctx context.Context, user string, lifetime time.Duration) (string, error) {
	out, err := c.call(ctx, "mint a token", scontrol("token", "username="+user, fmt.Sprintf("lifespan=%.0f", lifetime.Seconds())))
	if err != nil {
		return "", fmt.Errorf("%w. Check that slurm.conf has AuthAltTypes=auth/jwt", err)
	}
	token, found := strings.CutPrefix(out[0], "SLURM_JWT=")
	if !found {
		return "", errors.New("the controller minted no token. Check that slurm.conf has AuthAltTypes=auth/jwt")
	}
	return token, nil
}

// Ping returns what the controllers say of themselves, and fails unless all are up.
func (c *Cluster) Ping(ctx context.Context) (string, error) {
	out, err := c.call(ctx, "ping the controller", "scontrol ping 2>&1 | grep -v '^\\*' || :")
	if err != nil {
		return "", err
	}
	if said := oneLine(out[0]); strings.Contains(said, "DOWN") || !strings.Contains(said, " UP") {
		return "", fmt.Errorf("%s. Start slurmctld there, and look at its log", said)
	}
	return oneLine(out[0]), nil
}
