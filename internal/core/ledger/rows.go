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
	for serial, a := range l.index.Before(from.Serial) {
		if a.Direct == nil && a.Final() && (a.Report.Refused || a.Report.Node == "") {
			continue
		}
		w := a.Work
		r = row.Task{
			ID: a.Offer.Task, Attempt: a.Offer.ID, Number: a.Offer.Number, Job: w.Job, Stage: w.Stage, Service: w.Service,
			Index: a.Offer.Index, Owner: w.Owner, Route: w.Route, Priority: w.Priority, Run: a.Report.Run,
			SubmittedAt: a.SubmittedAt, Direct: w.Route == "", Inherited: w.Path != l.settings.Name,
		}
		r.Orphaned = r.Inherited && !a.Final() && (l.parent == nil || a.Owner != l.parent.ID)
		r.Describe(w.Spec, a.Needs(), a.Offer.Partition)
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
