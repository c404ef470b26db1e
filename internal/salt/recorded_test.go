package salt

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster-ops/muster/internal/refusal"
)

// recording is an exchange with real Salt 3006.0.
type recording struct {
	Request struct {
		Body struct {
			Fun   string
			Kwarg map[string]json.RawMessage
		}
	}
	Status    int
	Body      json.RawMessage
	MinionPub string `json:"minion_pub"`
	SHA256    string
}

func recorded(t testing.TB, name string) (r recording) {
	t.Helper()
	content, err := os.ReadFile("testdata/" + name + ".json")
	if err == nil {
		err = json.Unmarshal(content, &r)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func replayer(t *testing.T, login, call string) http.Handler {
	replies := map[string]recording{"/login": recorded(t, login), "/": recorded(t, call)}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(replies[r.URL.Path].Status)
		_, _ = w.Write([]byte(asText(replies[r.URL.Path].Body)))
	})
}

func serve(t *testing.T, handler http.Handler) *Master {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return OverAPI(API{URL: server.URL + "/", Username: "bot", Password: "hunter2"})
}

func replay(t *testing.T, call string) *Master { return serve(t, replayer(t, "api_login_ok", call)) }

// wantError fails unless err holds text. An empty text wants no error.
func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if (text == "") != (err == nil) || (err != nil && !strings.Contains(err.Error(), text)) {
		t.Fatalf("got error %v, want %q", err, text)
	}
}

func TestOnlyACleanResultIsASuccess(t *testing.T) {
	for name, failure := range map[string]string{
		"state_apply_ok": "", "state_apply_test_mode": "", "cmd_run_all_ok": "",
		"state_apply_fail":            `2 of 3 states failed, first bad (cmd.run): Command "echo boom`,
		"state_apply_empty":           "the SLS is empty",
		"state_apply_no_top":          "No Top file",
		"state_apply_missing_sls":     "No matching sls found for 'nope'",
		"state_apply_render_error":    "Jinja variable 'nope' is undefined",
		"state_apply_already_running": "is running as PID",
		"local_unknown_function":      "'nope.nope' is not available",
		"cmd_run_all_exit3":           "return code 3",
	} {
		r := recorded(t, name)
		var body struct {
			Return []map[string]struct {
				Ret     json.RawMessage
				Retcode *int
			}
		}
		wantError(t, json.Unmarshal(r.Body, &body), "")
		job, reply := Job{Function: r.Request.Body.Fun, Kwargs: r.Request.Body.Kwarg}, body.Return[0]["node1"]
		got := judge(job, minionReturn{Return: reply.Ret, Retcode: reply.Retcode})
		if (failure == "") != (got.Failure == "") || !strings.Contains(got.Failure, failure) {
			t.Errorf("%s: failure is %q, want %q", name, got.Failure, failure)
		}
		// The states themselves decide, even if the return code lies or the run was not meant as a test.
		if job.Function == "state.apply" && name != "state_apply_ok" && judge(Job{Function: job.Function}, minionReturn{Return: reply.Ret, Retcode: new(0)}).Failure == "" {
			t.Errorf("%s: passed on its return code alone", name)
		}
	}
	if judge(Job{Function: "test.ping"}, minionReturn{Return: []byte("true")}).Failure == "" {
		t.Error("a result with no return code passed")
	}
}

func TestMisleadingPingRepliesAreNotTrue(t *testing.T) {
	for _, c := range [][2]string{{"local_ping_dead", "node2"}, {"local_ping_unaccepted", "node3"}, {"local_ping_mixed_list", "node3"}} {
		ctx, answered := context.WithCancel(t.Context())
		inner, calls := replayer(t, "api_login_ok", c[0]), make(chan struct{}, 100)
		m := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if calls <- struct{}{}; len(calls) > 3 {
				answered()
			}
			inner.ServeHTTP(w, r)
		}))
		if err := m.AwaitPing(ctx, c[1]); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v, want it to keep waiting", c[0], err)
		}
	}
	wantError(t, replay(t, "local_ping_mixed_list").AwaitPing(t.Context(), "node1"), "")
}

func TestFailuresOfSaltAPIAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"api_login_bad_password", "api_login_ok", "refused the login of bot with eauth pam"},
		{"api_login_ok", "acl_no_wheel_permission", "Add {'@wheel': [key.print]}"},
		{"api_login_ok", "api_client_disabled", "Client disabled"},
		{"api_login_ok", "wheel_accept_dict_again", "FileNotFoundError"},
	} {
		_, err := serve(t, replayer(t, c[0], c[1])).Keys(t.Context(), "node1")
		if wantError(t, err, c[2]); refusal.Is(err, refusal.Unavailable) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: counts as an outage, or shows the password", err)
		}
	}
}

func TestThePasswordGoesOnlyToTheTrustedServer(t *testing.T) {
	server := httptest.NewTLSServer(replayer(t, "api_login_ok", "wheel_master_key_str"))
	defer server.Close()
	_, err := OverAPI(API{URL: server.URL}).Key(t.Context())
	wantError(t, err, "salt.api.caFile")
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	_, err = OverAPI(API{URL: server.URL, Roots: roots}).Key(t.Context())
	wantError(t, err, "")

	_, err = serve(t, http.RedirectHandler(server.URL, http.StatusTemporaryRedirect)).Key(t.Context())
	wantError(t, err, "307 Temporary Redirect")
}

func TestTheJobCacheIsReadAsRecorded(t *testing.T) {
	const jid = "20270102120509864668"
	job := Job{Function: "state.apply"}
	done, err := replay(t, "job_list_job_done").Results(t.Context(), jid, job)
	if wantError(t, err, ""); len(done) != 1 || done["node1"] != (Result{Output: `changed slow (cmd.run): Command "sleep 12" run`}) {
		t.Errorf("results are %+v, want node1's alone", done)
	}
	if none, err := replay(t, "job_list_job_running").Results(t.Context(), jid, job); err != nil || len(none) > 0 {
		t.Errorf("a running job gave %v, %v", none, err)
	}
	_, err = replay(t, "job_list_job_unknown").Results(t.Context(), jid, job)
	wantError(t, err, "no record of job")
	_, err = replay(t, "async_no_match").Start(t.Context(), []string{"nope"}, job)
	wantError(t, err, "to nobody")
	if running, _ := replay(t, "job_find_job_running").Running(t.Context(), jid, []string{"node1", "node2"}); strings.Join(running, ",") != "node1" {
		t.Errorf("running on %v, want node1", running)
	}
}

func TestKeysAreEqualHoweverTheyWereSaved(t *testing.T) {
	vector := recorded(t, "fingerprint_vector")
	key, err := ParseKey(vector.MinionPub)
	if wantError(t, err, ""); key.Fingerprint() != vector.SHA256 {
		t.Errorf("fingerprint is %s, want %s", key.Fingerprint(), vector.SHA256)
	}
	for _, text := range []string{key.PEM(), "\ufeff" + vector.MinionPub + "\n\n", strings.ReplaceAll(vector.MinionPub, "\n", " \r\n")} {
		if again, _ := ParseKey(text); !again.Equal(key) {
			t.Errorf("%q is another key", text)
		}
	}
	if (Key{}).Equal(Key{}) {
		t.Error("two unreadable keys are equal")
	}
	_, err = replay(t, "wheel_print_accepted_and_denied").Compare(t.Context(), "reimaged", key)
	wantError(t, err, "owned by another key (accepted, fingerprint e7:9c:46")
}

func TestIDsThatCouldMatchOthersAreNeverSent(t *testing.T) {
	m := OverCommands(func(_ context.Context, script string) ([]byte, []byte, int, error) {
		t.Errorf("ran %s", script)
		return nil, nil, 0, nil
	}, "")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, id := range []string{"", "node*", "node[2-10]", "a,b", "-A", "../x", "a b", "node?", "a\n"} {
		_, accept := m.Accept(ctx, id, Key{}, nil)
		_, remove := m.Delete(ctx, map[string]Key{id: {}})
		_, start := m.Start(ctx, []string{id}, Job{Function: "test.ping"})
		for _, err := range []error{accept, remove, start, m.AwaitPing(ctx, id)} {
			wantError(t, err, "cannot be used as a Salt minion id")
		}
	}
}

func FuzzReplies(f *testing.F) {
	for _, name := range []string{"job_list_job_done", "wheel_print_accepted_and_denied", "state_apply_fail"} {
		f.Add([]byte(recorded(f, name).Body))
	}
	f.Add([]byte(`{"a": {"result": true}}`))
	f.Add([]byte("minion\x00master: [a, b]\nid: 7\x00"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		_, _ = parseListing(reply)
		_, _ = parseJob(reply, "1", Job{Function: "state.apply"})
		_ = new(minionConfig).parse(string(reply))
		if judgeStates(reply, false).Failure == "" && !strings.Contains(string(reply), "true") {
			t.Errorf("%s passed with no true result", reply)
		}
		if key, err := ParseKey(string(reply)); err == nil {
			if again, _ := ParseKey(key.PEM()); !again.Equal(key) {
				t.Error("a key changed on its way through PEM")
			}
		}
	})
}
