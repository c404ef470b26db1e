package handlers

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/gslave"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
)

// gslaveOK is gslave's answer to a change. Notes are muster's own.
type gslaveOK struct {
	Status int      `json:"status"`
	Run    int64    `json:"task id,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

// gslaveFailure has the text under every name that gslave's routes use for it.
type gslaveFailure struct {
	api.Error
	Status        string `json:"status"`
	Describe      string `json:"describe"`
	Info          string `json:"error info"`
	InfoWithColon string `json:"error info:"`
}

// gslaveRoutes are gslave's seven, with its bodies and status words.
func gslaveRoutes(r *Router) {
	r.Open(api.Route{Method: http.MethodGet, Path: "/status/information", Access: api.Public, Summary: "gslave: say that the process is alive"},
		func(c fiber.Ctx) error { return sendJSON(c, gslaveOK{Status: http.StatusOK}) })

	post := func(path, summary string, access api.Access) api.Route {
		return api.Route{Method: http.MethodPost, Path: path, Access: access, MaxBody: api.LargeBody, Summary: "gslave: " + summary}
	}
	r.gslavePost(post("/host/add", "add or replace hosts", api.Admin),
		func(c fiber.Ctx, caller ops.Caller, hosts lenient[[]gslave.Host]) (gslaveOK, error) {
			stored, err := r.Ops.PutGslaveHosts(c.Context(), caller, hosts.value)
			return gslaveOK{Notes: stored.Notes}, err
		})
	r.gslavePost(post("/host/update", "read hosts' facts again", api.Operator),
		func(c fiber.Ctx, caller ops.Caller, match ops.HostMatch) (gslaveOK, error) {
			_, err := r.Ops.RefreshMatchingHosts(c.Context(), caller, match)
			return gslaveOK{}, err
		})
	r.gslavePost(post("/host/delete", "delete a host", api.Admin),
		func(c fiber.Ctx, caller ops.Caller, match ops.HostMatch) (gslaveOK, error) {
			_, err := r.Ops.DeleteMatchingHost(c.Context(), caller, match)
			return gslaveOK{}, err
		})
	r.gslavePost(post("/task/add", "store a task", api.Admin),
		func(c fiber.Ctx, caller ops.Caller, t lenient[gslave.Task]) (gslaveOK, error) {
			_, err := r.Ops.PutTask(c.Context(), caller, ops.TaskRequest{Name: t.value.Name, Template: t.value.Template, Values: t.value.Values})
			return gslaveOK{}, err
		})
	// This body is read strictly: a misspelt stopPosition would run every stage.
	type runBody struct {
		gslave.Task
		Start string `json:"startPosition"`
		Stop  string `json:"stopPosition"`
	}
	r.gslavePost(post("/task/run", "start a task", api.Operator),
		func(c fiber.Ctx, caller ops.Caller, body runBody) (gslaveOK, error) {
			run, err := r.Ops.StartGslaveRun(c.Context(), caller, ops.RunRequest{
				Task: body.Name, Template: body.Template, Values: body.Values,
				StartPosition: body.Start, StopPosition: body.Stop, IdempotencyKey: c.Get("Idempotency-Key"),
			})
			return gslaveOK{Run: run.ID}, err
		})
	r.Guard(api.Route{Method: http.MethodGet, Path: "/task/get", Access: api.Viewer, Summary: "gslave: get a run"}, r.gslaveGet)
}

func (r *Router) gslavePost[Body any](route api.Route, act func(fiber.Ctx, ops.Caller, Body) (gslaveOK, error)) {
	r.Guard(route, func(c fiber.Ctx, caller ops.Caller) error {
		var body Body
		if err := api.DecodeJSON(c.BodyRaw(), &body); err != nil {
			return r.gslaveFail(c, err)
		}
		answer, err := act(c, caller, body)
		if err != nil {
			return r.gslaveFail(c, err)
		}
		answer.Status = http.StatusOK
		return sendJSON(c, answer)
	})
}

func (r *Router) gslaveGet(c fiber.Ctx, caller ops.Caller) error {
	id, err := strconv.ParseInt(strings.TrimSpace(c.Query("id")), 10, 64)
	if err != nil {
		return r.gslaveFail(c, refusal.Invalid.Errorf("The id must be a run's number, as in /task/get?id=7."))
	}
	record, err := r.Ops.GetGslaveRecord(c.Context(), caller, ops.RunID{ID: id})
	switch {
	case refusal.Is(err, refusal.NotFound):
		return sendJSON(c, nil)
	case err != nil:
		return r.gslaveFail(c, err)
	}
	return sendJSON(c, record)
}

func (r *Router) gslaveFail(c fiber.Ctx, err error) error {
	explained := r.Explain(err)
	status := explained.Status()
	if explained.Kind == refusal.NotFound {
		status = http.StatusBadRequest // gslave's answer to an unknown name
	}
	return sendJSON(c.Status(status), gslaveFailure{Error: explained, Status: gslave.Failed, Describe: explained.Text, Info: explained.Text, InfoWithColon: explained.Text})
}

// lenient ignores unknown fields, as gslave does.
type lenient[T any] struct{ value T }

// UnmarshalJSONFrom implements [json.UnmarshalerFrom].
func (l *lenient[T]) UnmarshalJSONFrom(from *jsontext.Decoder) error {
	return json.UnmarshalDecode(from, &l.value, json.RejectUnknownMembers(false))
}
