package console

import (
	"context"

	"github.com/muster-ops/muster/internal/api"
	"github.com/muster-ops/muster/internal/ops"
	"github.com/muster-ops/muster/store"
)

func (s *console) triggerRoutes() {
	s.get("/schedules", "the schedules", func(v *visit) error {
		return s.show[store.Page[ops.ScheduleView]](v, "schedules", "Schedules")(s.Ops.ListSchedules(v.ctx, v.caller, v.paging()))
	})
	for verb, act := range map[string]func(context.Context, ops.Caller, ops.Named) (ops.ScheduleView, error){"pause": s.Ops.PauseSchedule, "resume": s.Ops.ResumeSchedule} {
		s.post("/schedules/:name/"+verb, api.Admin, verb+" a schedule", func(v *visit) error {
			_, err := act(v.ctx, v.caller, ops.Named{Name: v.param("name")})
			return v.then("/schedules", err)
		})
	}
	s.post("/schedules/:name/run", api.Operator, "run a schedule now", func(v *visit) error {
		return v.toRun(s.Ops.RunSchedule(v.ctx, v.caller, ops.RunScheduleRequest{Name: v.param("name"), Once: v.once()}))
	})
	s.get("/deliveries", "the webhook deliveries", func(v *visit) error {
		return s.show[store.Page[store.Delivery]](v, "deliveries", "Deliveries")(s.Ops.ListDeliveries(v.ctx, v.caller, v.paging()))
	})
	s.post("/deliveries/:id/replay", api.Admin, "replay a delivery", func(v *visit) error {
		_, err := s.Ops.ReplayDelivery(v.ctx, v.caller, ops.DeliveryID{ID: v.param("id")})
		return v.then("/deliveries", err)
	})
}
