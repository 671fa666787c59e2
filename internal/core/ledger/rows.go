package ledger

import (
	"strings"

	"github.com/tasktier/tasktier/internal/core/row"
)

// Rows visits the attempts, newest first, until visit returns false, and returns where to go on.
// A coordinator's offer that ended before it reached a leaf is left out: its task is still the
// coordinator's to place.
func (l *Ledger[L]) Rows(from row.Cursor, _ row.Wants, visit row.Visit) row.Cursor {
	var r row.Task
	for serial, e := range l.index.Before(from.Serial) {
		if e.Direct == nil && e.Final() && (e.Report.Refused || e.Report.Node == "") {
			continue
		}
		w := e.Work
		r = row.Task{
			ID: e.Offer.Task, Attempt: e.Offer.ID, Number: e.Offer.Number, Job: w.Job, Stage: w.Stage, Service: w.Service,
			Index: e.Offer.Index, Owner: w.Owner, Route: w.Route, Priority: w.Priority, Run: e.Report.Run,
			SubmittedAt: e.SubmittedAt, Direct: w.Route == "", Inherited: w.Path != l.settings.Name,
		}
		r.Orphaned = r.Inherited && !e.Final() && (l.parent == nil || e.Owner != l.parent.ID)
		r.Describe(w.Spec, e.Needs(), e.Offer.Partition)
		// What Relative does, without making a string for each row.
		if above := len(w.Path) - len(l.settings.Name); above > 0 && strings.HasPrefix(r.Path, w.Path) {
			r.Path = r.Path[above:]
		}
		if !visit(&r) {
			return row.Cursor{Serial: serial}
		}
	}
	return row.Cursor{Done: true}
}
