package ledger

import "github.com/tasktier/tasktier/task"

// Follow returns a function that gives a task's status, even once it has left the history.
func (l *Ledger[L]) Follow(id string) func() (task.Status, error) {
	a, err := l.named(id)
	return func() (task.Status, error) {
		if err != nil {
			return task.Status{}, err
		}
		return l.status(a), nil
	}
}

// Submitter implements history.Item.
func (a *Attempt[L]) Submitter() string { return a.Work.Owner }
