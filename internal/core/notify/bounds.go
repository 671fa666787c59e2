package notify

import (
	"fmt"
	"net/url"

	"github.com/tasktier/tasktier/internal/core/budget"
	"github.com/tasktier/tasktier/task"
)

// One owner may owe one host notices for maxOwed tasks, or maxBytes of them, and all hosts twice that.
const (
	maxOwed  = 100_000
	maxBytes = 256 << 20
)

// account is what is owed and being sent, by an owner or on one of its lines.
type account struct {
	debts, bytes, sending int
	// listed is whether it has a place in its rotation.
	listed bool
}

func (a *account) over(shares int) bool {
	return a.debts >= shares*maxOwed || a.bytes >= shares*maxBytes
}

// owner is one user's debts.
type owner struct {
	account
	name  string
	lines map[string]*line
	// ready has the lines with a debt that is due, in turn.
	ready []*line
	// failures counts its POSTs since one was taken.
	failures int
}

// line is one user's debts to one host.
type line struct {
	account
	owner *owner
	host  string
	ready []*debt
	// specs counts the debts that refer to each shared spec, which weighs only once.
	specs map[*task.Spec]int
}

func (l *line) add(debts, bytes int) {
	l.debts, l.owner.debts = l.debts+debts, l.owner.debts+debts
	l.bytes, l.owner.bytes = l.bytes+bytes, l.owner.bytes+bytes
}

func hostOf(target task.Notify) string {
	parsed, err := url.Parse(target.URL)
	if err != nil {
		return ""
	}
	return parsed.Host
}

// join counts a new debt on its line.
func (o *Outbox) join(d *debt, user string) {
	own, host := o.owners[user], hostOf(d.target())
	if own == nil {
		own = &owner{name: user, lines: map[string]*line{}}
		o.owners[user] = own
	}
	if own.lines[host] == nil {
		own.lines[host] = &line{owner: own, host: host, specs: map[*task.Spec]int{}}
	}
	d.line = own.lines[host]
	d.line.add(1, 0)
	if d.line.specs[d.spec]++; d.line.specs[d.spec] == 1 {
		d.line.add(0, budget.Size(d.spec))
	}
}

// leave undoes join.
func (o *Outbox) leave(d *debt) {
	l := d.line
	l.add(-1, -d.bytes)
	if l.specs[d.spec]--; l.specs[d.spec] == 0 {
		delete(l.specs, d.spec)
		l.add(0, -budget.Size(d.spec))
	}
	if l.debts == 0 {
		delete(l.owner.lines, l.host)
	}
	if l.owner.debts == 0 {
		delete(o.owners, l.owner.name)
	}
}

// Admit returns an error if the spec wants notices, and its user is owed too many already.
func (o *Outbox) Admit(user string, spec *task.Spec) error {
	if own := o.owners[user]; spec.Notify != nil && own != nil && own.over(1) {
		if l := own.lines[hostOf(*spec.Notify)]; l != nil && l.over(1) {
			return fmt.Errorf("%w: %d tasks of %s have notices that %.300s has not taken; mend that, or leave notify out", task.ErrOverloaded, l.debts, user, l.host)
		}
		if own.over(2) {
			return fmt.Errorf("%w: %d tasks of %s have notices that their URLs have not taken; mend those, or leave notify out", task.ErrOverloaded, own.debts, user)
		}
	}
	return nil
}
