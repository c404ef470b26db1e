package console

import (
	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/internal/refusal"
	"github.com/muster-ops/muster/store"
)

func (s *console) listRoutes() {
	s.get("/", "what is going on", s.home)
	s.get("/runs", "the runs", func(v *visit) error {
		request := ops.RunsRequest{Status: v.c.Query("status"), Task: v.c.Query("task"), Pool: v.c.Query("pool"), Host: v.c.Query("host"), Paging: v.paging()}
		return s.show[store.Page[store.Run]](v, "runs", "Runs")(s.Ops.ListRuns(v.ctx, v.caller, request))
	})
	s.get("/hosts", "the hosts", s.hosts)
	s.get("/hosts/:name", "a host", s.host)
	s.get("/audit", "the audit trail", func(v *visit) error {
		request := ops.AuditRequest{Host: v.c.Query("host"), User: v.c.Query("user"), Paging: v.paging()}
		return s.show[store.Page[store.AuditEntry]](v, "audit", "Audit")(s.Ops.Audit(v.ctx, v.caller, request))
	})
	s.post("/pause", api.Operator, "pause everything", func(v *visit) error {
		_, err := s.Ops.Pause(v.ctx, v.caller, ops.PauseRequest{})
		return v.then("/", err)
	})
	s.post("/resume", api.Operator, "end a pause", func(v *visit) error {
		_, err := s.Ops.Resume(v.ctx, v.caller, ops.None{})
		return v.then("/", err)
	})
}

type homePage struct {
	ops.Overview
	Recent []store.Run
}

func (s *console) home(v *visit) error {
	overview, err := s.Ops.Status(v.ctx, v.caller, ops.None{})
	if err != nil {
		return err
	}
	page := homePage{Overview: overview}
	recent, err := s.Ops.ListRuns(v.ctx, v.caller, ops.RunsRequest{Limit: 30})
	for _, run := range recent.Items {
		if run.Status.Final() && len(page.Recent) < 10 {
			page.Recent = append(page.Recent, run)
		}
	}
	return s.show[homePage](v, "home", "Overview")(page, err)
}

type hostsPage struct {
	store.Page[store.Host]
	Problem string
}

func (s *console) hosts(v *visit) (err error) {
	var page hostsPage
	page.Page, err = s.Ops.ListHosts(v.ctx, v.caller, ops.HostListRequest{Group: v.c.Query("group"), Target: v.c.Query("q"), Paging: v.paging()})
	if refusal.Is(err, refusal.Invalid) {
		page.Problem, err = err.Error(), nil
	}
	return s.show[hostsPage](v, "hosts", "Hosts")(page, err)
}

type hostPage struct {
	store.Host
	Runs    []store.Run
	Changes []store.AuditEntry
}

func (s *console) host(v *visit) error {
	host, err := s.Ops.GetHost(v.ctx, v.caller, ops.Named{Name: v.param("name")})
	if err != nil {
		return err
	}
	latest := store.Paging{Limit: 15}
	runs, err := s.Ops.ListRuns(v.ctx, v.caller, ops.RunsRequest{Host: host.Hostname, Paging: latest})
	if err != nil {
		return err
	}
	changes, err := s.Ops.Audit(v.ctx, v.caller, ops.AuditRequest{Host: host.Hostname, Paging: latest})
	return s.show[hostPage](v, "host", host.Hostname)(hostPage{host, runs.Items, changes.Items}, err)
}
