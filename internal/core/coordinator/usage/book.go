// Package usage owns what attempts have held: daily totals that outlive the history, and each job's.
// An attempt is written down once, in the commit that ends it, so no change of leader counts it twice
// or loses it. One that runs is added when the totals are read. It does no I/O.
package usage

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tasktier/tasktier/internal/core/journal"
	"github.com/tasktier/tasktier/internal/core/timer"
	"github.com/tasktier/tasktier/tier"
)

const (
	rowPrefix   = "usage/"
	day         = 24 * time.Hour
	defaultKeep = 400 * day

	// Users choose the values of labels, so those are bounded. In a day an owner may always have
	// sureRows rows, and up to ownerRows while the day has under dayRows. Past that, labels read as other.
	sureRows      = 4
	ownerRows     = 100
	dayRows       = 500
	maxLabelBytes = 128
	other         = "(other)"
)

// Settings says how totals are kept.
type Settings struct {
	// Keep is how long a day stays once it is over. Zero means 400 days.
	Keep time.Duration
	// Labels are those of a task that its totals are kept by.
	Labels []string
}

// Account is whose an attempt is.
type Account struct {
	Team  string `json:"team"`
	Owner string `json:"owner"`
	Route string `json:"route"`
	// Labels is encoded as a URL's query is, which makes it comparable.
	Labels string `json:"labels,omitempty"`
}

// row is an account's total for one day. It is replaced and never changed, so snapshots may share it.
type row struct {
	Account
	total
}

// page is one day's rows.
type page struct {
	rows  []*row
	keys  []string
	index map[Account]int
	// owned counts each owner's rows.
	owned map[string]int
}

// Book is one coordinator's usage.
type Book struct {
	j        *journal.Journal
	settings Settings
	// pages is by the day's date.
	pages  map[date]*page
	expiry *timer.Timer
	jobs   map[string]*jobTotal
	estimates
	pulse
}

// Open loads the totals. Reload must follow.
func Open(j *journal.Journal, boot tier.Boot) (*Book, error) {
	b := &Book{j: j, pages: map[date]*page{}, jobs: map[string]*jobTotal{}}
	b.expiry = j.NewTimer(b.expire)
	return b, cmp.Or(
		journal.Each(boot, rowPrefix, func(name string, r *row) {
			number, _, _ := strings.Cut(name, "/")
			n, _ := strconv.Atoi(number)
			b.page(date(n)).add(rowPrefix+name, r)
		}),
		journal.Each(boot, jobPrefix, func(id string, t *jobTotal) { b.jobs[id] = t }),
		b.loadEstimates(boot), b.loadPulse(boot),
	)
}

// Reload puts new settings in force.
func (b *Book) Reload(settings Settings) {
	b.settings = settings
	if len(b.pages) > 0 {
		b.expiry.Set(b.j.Now)
	}
}

// Labels returns Account.Labels for a task that has these.
func (b *Book) Labels(all map[string]string) string {
	kept := url.Values{}
	for _, key := range b.settings.Labels {
		if value := all[key]; value != "" {
			kept.Set(key, strings.ToValidUTF8(value[:min(len(value), maxLabelBytes)], ""))
		}
	}
	return kept.Encode()
}

// firstKept is the earliest day that has not expired.
func (b *Book) firstKept() date { return dateOf(b.j.Now.Add(-cmp.Or(b.settings.Keep, defaultKeep))) }

// expire drops one day in a turn, which keeps the turn short when usage.keep is lowered.
func (b *Book) expire() {
	if len(b.pages) == 0 {
		return
	}
	oldest := slices.Min(slices.Collect(maps.Keys(b.pages)))
	if oldest >= b.firstKept() {
		b.expiry.Set((dateOf(b.j.Now) + 1).start())
		return
	}
	for _, key := range b.pages[oldest].keys {
		b.j.Delete(key)
	}
	delete(b.pages, oldest)
	b.expiry.Set(b.j.Now)
}

func (b *Book) page(d date) *page {
	if b.pages[d] == nil {
		b.pages[d] = &page{index: map[Account]int{}, owned: map[string]int{}}
		b.expiry.SetBy((dateOf(b.j.Now) + 1).start())
	}
	return b.pages[d]
}

func (p *page) add(key string, r *row) int {
	p.index[r.Account] = len(p.rows)
	p.rows, p.keys = append(p.rows, r), append(p.keys, key)
	p.owned[r.Owner]++
	return len(p.rows) - 1
}

// place returns the index of the row that takes an account's totals.
func (p *page) place(d date, account Account) int {
	i, known := p.index[account]
	if owned := p.owned[account.Owner]; !known && owned >= sureRows && (owned >= ownerRows || len(p.rows) >= dayRows) {
		labels, _ := url.ParseQuery(account.Labels) // Labels encoded it.
		for key := range labels {
			labels.Set(key, other)
		}
		account.Labels = labels.Encode()
		i, known = p.index[account]
	}
	if known {
		return i
	}
	return p.add(rowPrefix+strconv.Itoa(int(d))+"/"+strconv.Itoa(len(p.rows)), &row{Account: account})
}

// Record writes down an attempt that has ended. The caller must store its end in the same turn.
func (b *Book) Record(a *Attempt) { b.post(a, 1) }

// post adds an attempt to the totals or, with a sign of -1, takes it back.
func (b *Book) post(a *Attempt, sign int64) {
	for d, part := range a.byDay(b.firstKept(), lastDate) {
		p := b.page(d)
		i := p.place(d, a.Account)
		p.rows[i] = &row{p.rows[i].Account, p.rows[i].plus(part, sign)}
		b.j.PutLater(p.keys[i], p.rows[i])
	}
	b.postToJob(a, sign)
}
