package sql

import (
	"cmp"
	"context"
	"time"

	"github.com/tasktier/tasktier/internal/api/sql/engine"
	"github.com/tasktier/tasktier/task"
)

var scheduleColumns = []column[task.ScheduleStatus]{
	text("name", func(s *task.ScheduleStatus) string { return s.Name }),
	text("owner", func(s *task.ScheduleStatus) string { return s.Owner }),
	text("cron", func(s *task.ScheduleStatus) string { return s.Cron }),
	text("timezone", func(s *task.ScheduleStatus) string { return s.Timezone }),
	text("overlap", func(s *task.ScheduleStatus) task.Overlap { return s.Overlap }),
	boolean("paused", func(s *task.ScheduleStatus) bool { return s.Paused }),
	instant("next_at", func(s *task.ScheduleStatus) time.Time { return s.Next }),
	document("runs", "[]", func(s *task.ScheduleStatus) []task.ScheduleRun { return s.Runs }),
}

func (r *run) schedules(ctx context.Context, _ engine.Scan, add func(*task.ScheduleStatus) error) error {
	for page := (task.Filter{Limit: jobsPerSlice}); ; {
		list, err := ofCoordinator(ctx, r, func(c Coordinator) (list []task.ScheduleStatus, _ error) {
			list, page.Cursor = c.Schedules(page)
			return list, nil
		})
		if err = cmp.Or(err, addAll(list, add), ctx.Err()); err != nil || page.Cursor == "" {
			return err
		}
	}
}
