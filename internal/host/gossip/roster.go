package gossip

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// card is what a member says of itself: a replica its URL, a child its id once it has one.
type card struct {
	URL string `json:"url,omitempty"`
	ID  string `json:"id,omitempty"`
}

func (c card) encode() []byte {
	text, _ := json.Marshal(c) // Strings cannot fail.
	return text
}

type entry struct {
	card    card
	address string
	// The rest is from the roll call.
	answered time.Time
	misses   int
}

// loss is a card that no live member holds.
type loss struct {
	address     string
	at, lastTry time.Time
}

// roster is the pool as one member sees it. memberlist calls it with its own lock held.
type roster struct {
	mu      sync.Mutex
	own     card
	live    map[string]*entry // by gossip name
	holders map[card]int      // counts the live members that are not silent
	lost    map[card]*loss
	// news holds, for report, whether each id that has changed is now suspected.
	news map[string]bool
	wake chan struct{}
}

func newRoster(own card) *roster {
	return &roster{
		own: own, live: map[string]*entry{}, holders: map[card]int{}, lost: map[card]*loss{},
		news: map[string]bool{}, wake: make(chan struct{}, 1),
	}
}

// setID reports whether the card changed. It ignores an id that would not fit.
func (r *roster) setID(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := card{URL: r.own.URL, ID: id}
	if next == r.own || len(next.encode()) > memberlist.MetaMaxSize {
		return false
	}
	r.own = next
	return true
}

func (r *roster) NodeMeta(int) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.own.encode()
}

func (*roster) NotifyMsg([]byte)                {}
func (*roster) GetBroadcasts(int, int) [][]byte { return nil }
func (*roster) LocalState(bool) []byte          { return nil }
func (*roster) MergeRemoteState([]byte, bool)   {}

func (r *roster) NotifyJoin(node *memberlist.Node) { r.NotifyUpdate(node) }

func (r *roster) NotifyUpdate(node *memberlist.Node) {
	var c card
	if json.Unmarshal(node.Meta, &c) != nil {
		c = card{}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e := &entry{card: c, address: node.Address()}
	r.hold(e)
	r.remove(node.Name)
	r.live[node.Name] = e
}

func (r *roster) NotifyLeave(node *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remove(node.Name)
}

func (r *roster) remove(name string) {
	if e := r.live[name]; e != nil && !e.silent() {
		r.release(e)
	}
	delete(r.live, name)
}

func (r *roster) hold(e *entry) {
	if r.holders[e.card]++; r.holders[e.card] == 1 {
		delete(r.lost, e.card)
		r.tell(e.card, false)
	}
}

func (r *roster) release(e *entry) {
	if r.holders[e.card]--; r.holders[e.card] > 0 {
		return
	}
	delete(r.holders, e.card)
	// A child has no interest in its siblings.
	if e.card.URL != "" || e.card.ID != "" && r.own.URL != "" {
		r.lost[e.card] = &loss{address: e.address, at: time.Now()}
		r.tell(e.card, true)
	}
}

func (r *roster) tell(c card, suspected bool) {
	if c.ID == "" || r.own.URL == "" {
		return
	}
	r.news[c.ID] = suspected
	signal(r.wake)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// report passes on the news, with no lock held, until ctx ends.
func (r *roster) report(ctx context.Context, suspect func(id string, suspected bool)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		}
		r.mu.Lock()
		news := r.news
		r.news = map[string]bool{}
		r.mu.Unlock()
		for id, suspected := range news {
			suspect(id, suspected)
		}
	}
}

func (r *roster) replicas() (urls []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for c := range r.holders {
		if c.URL != "" {
			urls = append(urls, c.URL)
		}
	}
	slices.Sort(urls)
	return urls
}

// has reports whether a live member is at address.
func (r *roster) has(address string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.live {
		if e.address == address {
			return true
		}
	}
	return false
}

// A lost member is called back for callFor, a few at a time, and is remembered for rememberFor.
const (
	callFor     = 10 * time.Minute
	callsAtOnce = 8
	rememberFor = 24 * time.Hour
)

// callBack returns the addresses of lost members that are due a call; the longer one has been lost,
// the more seldom that is.
func (r *roster) callBack() (addresses []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.lost, func(_ card, l *loss) bool { return time.Since(l.at) > rememberFor })
	for _, l := range r.lost {
		if age := time.Since(l.at); age < callFor && time.Since(l.lastTry) > age/8 && len(addresses) < callsAtOnce {
			l.lastTry = time.Now()
			addresses = append(addresses, l.address)
		}
	}
	return addresses
}
