package githook

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/config"
)

func headers(pairs ...string) Header {
	return func(name string) string {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				return pairs[i+1]
			}
		}
		return ""
	}
}

func TestGitLabNeedsEveryProofThatIsConfigured(t *testing.T) {
	now, body := time.Unix(1800000000, 0), []byte("{}")
	signing := "whsec_" + base64.StdEncoding.EncodeToString([]byte("key"))
	signed := []string{"webhook-id", "id1", "webhook-timestamp", "1800000000", "webhook-signature", "v1,old v1,06di9aDefrl/j+VIU2VHVWf4oXGUOUu1fP7NGKK22/M="}
	for name, c := range map[string]struct {
		config config.GitLab
		header Header
		late   time.Duration
		ok     bool
	}{
		"no secret configured": {header: headers("X-Gitlab-Token", "")},
		"the secret":           {config: config.GitLab{Secret: "s"}, header: headers("X-Gitlab-Token", "s"), ok: true},
		"another secret":       {config: config.GitLab{Secret: "s"}, header: headers("X-Gitlab-Token", "ss")},
		"a signature":          {config: config.GitLab{SigningToken: signing}, header: headers(signed...), ok: true},
		"an old signature":     {config: config.GitLab{SigningToken: signing}, header: headers(signed...), late: 6 * time.Minute},
		"another id":           {config: config.GitLab{SigningToken: signing}, header: headers(signed[2:]...)},
		"only one of the two":  {config: config.GitLab{Secret: "s", SigningToken: signing}, header: headers("X-Gitlab-Token", "s")},
	} {
		if err := VerifyGitLab(c.config, c.header, body, now.Add(c.late)); (err == nil) != c.ok {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestGitHubsSignatureCoversTheBody(t *testing.T) {
	c, header := config.GitHub{Secret: "s"}, headers("X-Hub-Signature-256", "sha256=143ca8d517ba1b181025d732b1cf275d90104fca57bb02a565542978aa18c4b6")
	if err := VerifyGitHub(c, header, []byte("{}")); err != nil {
		t.Error(err)
	}
	if VerifyGitHub(c, header, []byte("{ }")) == nil || VerifyGitHub(config.GitHub{}, header, []byte("{}")) == nil {
		t.Error("accepted another body, or with no secret")
	}
}

var gitHubPush = strings.NewReplacer("AAA", strings.Repeat("a", 40), "BBB", strings.Repeat("b", 40)).Replace(`{"ref": "refs/heads/a/b", "before": "AAA", "after": "BBB", "forced": false,
	"repository": {"id": 7, "full_name": "Infra/Site", "default_branch": "main", "created_at": 1557933565}, "sender": {"login": "ann"}, "head_commit": {"id": "BBB"},
	"commits": [{"id": "BBB", "timestamp": "2026-01-01T10:00:00+02:00", "added": ["slurm/a/b.conf"], "modified": [], "removed": ["x"]}]}`)

func TestGitHubPushIsReadAsJSONOrAForm(t *testing.T) {
	for _, body := range []string{gitHubPush, "payload=" + url.QueryEscape(gitHubPush)} {
		e, ignored := ParseGitHub("push", []byte(body))
		if ignored != "" || e.Branch() != "a/b" || e.User != "ann" || !e.AllPaths || !Touches([]string{"slurm/**"}, e.Paths...) || Touches([]string{"slurm/*"}, e.Paths...) {
			t.Fatalf("got %+v, %q", e, ignored)
		}
		for project, want := range map[string]bool{"infra/site": true, "7": true, "infra": false} {
			if e.Matches(config.Hook{Provider: GitHub, Event: Push, Project: project, Branches: []string{"a/*"}}) != want {
				t.Errorf("project %s: want %v", project, want)
			}
		}
		if e.Matches(config.Hook{Provider: GitHub, Event: Push, Project: "7"}) || e.Matches(config.Hook{Provider: GitHub, Event: Push, Project: "7", Tags: []string{"**"}}) {
			t.Error("a rule for the default branch, or for tags, matched")
		}
	}
	if e, _ := ParseGitHub("push", []byte(strings.Replace(gitHubPush, "false", "true", 1))); e.AllPaths {
		t.Error("a force push's commits were taken for all of its changes")
	}
	if _, ignored := ParseGitHub("ping", []byte("{}")); !strings.Contains(ignored, "ping") {
		t.Errorf("ping: %q", ignored)
	}
}

// FuzzParse checks that an event that is not ignored is fit for an environment.
func FuzzParse(f *testing.F) {
	f.Add(gitHubPush)
	f.Add(strings.Replace(gitHubPush, `{"ref": "refs/heads/a`, `{"object_kind": "push", "ref": "refs/heads/\u0000`, 1))
	f.Add(`{"object_kind": "pipeline", "object_attributes": {"status": "success", "ref": "main", "sha": "-x"}}`)
	f.Fuzz(func(t *testing.T, body string) {
		lab, labIgnored := ParseGitLab([]byte(body))
		hub, hubIgnored := ParseGitHub("push", []byte(body))
		for e, ignored := range map[*Event]string{&lab: labIgnored, &hub: hubIgnored} {
			_, ref, sha := CommitOf(e.Env())
			if ignored == "" && (ref == "" || !commitID.MatchString(sha) || strings.ContainsAny(strings.Join(e.Env(), ""), "\x00\n")) {
				t.Errorf("accepted %+v", e)
			}
		}
	})
}
