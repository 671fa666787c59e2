//go:build chaos

package chaos

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/client"
	"github.com/tasktier/tasktier/internal/testkit/harness"
	"github.com/tasktier/tasktier/task"
)

var seed = flag.Uint64("seed", 1, "picks the order of the faults, and their victims")

const (
	tasks = 5000
	// A brief fault forces an election. A long one outlasts tier.lost_after and tier.lease too.
	brief, long = 2500 * time.Millisecond, 10 * time.Second
	// respite follows each fault: too little for everything to have healed.
	respite = 1500 * time.Millisecond
)

type daemons = []*harness.Daemon

// tree is three replicas each of a coordinator, a cluster and two zones, and two nodes a zone.
type tree struct {
	*network
	coordinators, cluster daemons
	zones, nodes          [2]daemons
}

func startTree(t *testing.T, f *harness.Fleet) *tree {
	tr := &tree{network: &network{t: t, hosts: map[*harness.Daemon]int{}}}
	impatient := []string{"tier.lost_after=4s", "tier.lease=6s"}
	tr.cluster = harness.Replicas(3, tr.on(f.Branch), "prod", impatient...)
	for z := range tr.zones {
		tr.zones[z] = harness.Replicas(3, tr.on(f.Branch), fmt.Sprintf("az-%c", 'a'+z), append(impatient, harness.Under(tr.cluster...))...)
		for n := range 2 {
			tr.nodes[z] = append(tr.nodes[z], tr.on(f.Node)(fmt.Sprint("n", 2*z+n+1), append(containerSettings(f), harness.Under(tr.zones[z]...), "node.cpu=24")...))
		}
	}
	tr.coordinators = harness.Replicas(3, tr.on(f.Coordinator), "coordinator", harness.Tier("main", tr.cluster...), "tiers.main.lost_after=4s")
	f.Start()
	tr.coordinators[0].AwaitNodes(4)
	return tr
}

type fault struct {
	name  string
	lasts time.Duration
	do    func() (heal func())
}

func kill(victims ...*harness.Daemon) (heal func()) {
	for _, d := range victims {
		d.Kill()
	}
	return func() {
		for _, d := range victims {
			d.Launch()
		}
	}
}

func freeze(d *harness.Daemon) (heal func()) {
	d.Pause()
	return d.Resume
}

// faults returns every kind of fault at every level, shuffled.
func (tr *tree) faults(random *rand.Rand) []fault {
	node := func() *harness.Daemon { return tr.nodes[random.IntN(2)][random.IntN(2)] }
	z := random.IntN(2)
	faults := []fault{
		{"kill a node master", brief, func() func() { return kill(node()) }},
		{"kill a node master for long", long, func() func() { return kill(node()) }},
		{"freeze a node master", long, func() func() { return freeze(node()) }},
		{"isolate a node", long, func() func() { return tr.isolate(node()) }},
		{"isolate a zone with its nodes", long, func() func() { return tr.isolate(slices.Concat(tr.zones[z], tr.nodes[z])...) }},
		{"isolate the coordinators", long, func() func() { return tr.isolate(tr.coordinators...) }},
		{"isolate a zone's leader with a node", long, func() func() { return tr.isolate(harness.Leader(tr.zones[1-z]...), tr.nodes[1-z][0]) }},
		{"kill every leader", brief, func() func() {
			return kill(harness.Leader(tr.coordinators...), harness.Leader(tr.cluster...), harness.Leader(tr.zones[0]...), harness.Leader(tr.zones[1]...))
		}},
		{"kill every daemon", brief, func() func() { return kill(tr.others()...) }},
	}
	for _, group := range []daemons{tr.coordinators, tr.cluster, tr.zones[z]} {
		ofLeader := func(verb string, harm func(*harness.Daemon) func()) {
			faults = append(faults, fault{verb + " the leader of " + group[0].Name, brief, func() func() { return harm(harness.Leader(group...)) }})
		}
		ofLeader("freeze", freeze)
		ofLeader("isolate", func(d *harness.Daemon) func() { return tr.isolate(d) })
		ofLeader("deafen", func(d *harness.Daemon) func() { return tr.deafen(daemons{d}, tr.others(d)) })
		ofLeader("kill and wipe", func(d *harness.Daemon) func() {
			heal := kill(d)
			shell(tr.t, `rm -r "$1"`, d.DataDir)
			return heal
		})
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults
}

func TestNothingIsLostAndNothingRunsTwice(t *testing.T) {
	f := harness.New(t)
	tr := startTree(t, f)
	faults, specs := tr.faults(rand.New(rand.NewPCG(*seed, 0))), workload(f.Dir, tasks)
	containSome(t, specs)
	var replicas []*client.Client
	for _, d := range tr.coordinators {
		replicas = append(replicas, harness.Client(d))
	}
	// Each fault has its share of the tasks, however long it takes to bring about.
	shares := slices.Collect(slices.Chunk(specs, tasks/len(faults)+1))
	submitted, began := make(chan error, len(faults)), time.Now()
	for i, fault := range faults {
		go func() { submitted <- submit(t.Context(), replicas, shares[i], fault.lasts+respite) }()
		t.Logf("%s, with %4d markers: %s", time.Now().Format("15:04:05.000"), len(markers(f)), fault.name)
		heal := fault.do()
		time.Sleep(fault.lasts)
		heal()
		time.Sleep(respite)
	}
	for range faults {
		if err := <-submitted; err != nil {
			t.Fatal("submitting:", err)
		}
	}
	healed := time.Now()
	statuses := awaitEnd(t, harness.Client(tr.coordinators...))
	auditContainers(t, statuses)
	breaches := audit(specs, statuses, markers(f))
	for _, breach := range breaches[:min(len(breaches), 20)] {
		t.Error(breach)
	}

	again := map[bool]int{}
	for _, spec := range specs {
		if len(statuses[spec.ID].Attempts) > 1 {
			again[spec.IsFenced()]++
		}
	}
	t.Logf("seed %d: %d tasks through %d faults in %.0f s, all final %.0f s later; %d fenced and %d others had a second attempt; %d breaches",
		*seed, len(statuses), len(faults), healed.Sub(began).Seconds(), time.Since(healed).Seconds(), again[true], again[false], len(breaches))
	if again[true] == 0 || again[false] == 0 {
		t.Error("the faults were too mild to have both kinds of task replaced")
	}
	tr.awaitWhole(t)
}

func markers(f *harness.Fleet) []string {
	text, _ := os.ReadFile(filepath.Join(f.Dir, "markers")) // There is none at first.
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// awaitEnd returns every task once all are final, or once it is clear that they will not be.
func awaitEnd(t *testing.T, c *client.Client) map[string]task.Status {
	for deadline := time.Now().Add(2 * harness.Patience); ; time.Sleep(2 * time.Second) {
		statuses, final := map[string]task.Status{}, true
		for filter := (task.Filter{Limit: 1000}); ; {
			page, err := c.Tasks(t.Context(), filter)
			if err != nil {
				t.Fatal(err)
			}
			for _, status := range page.Tasks {
				statuses[status.ID], final = status, final && status.State.Final()
			}
			if filter.Cursor = page.Next; page.Next == "" {
				break
			}
		}
		if final || time.Now().After(deadline) {
			return statuses
		}
	}
}

// awaitWhole requires that no daemon has given up, every replica votes, and no attempt is left over.
func (tr *tree) awaitWhole(t *testing.T) {
	for _, d := range tr.others() {
		if !d.Running() {
			t.Fatalf("%s at %s has ended by itself", d.Name, d.URL)
		}
	}
	for _, group := range []daemons{tr.coordinators, tr.cluster, tr.zones[0], tr.zones[1]} {
		harness.Eventually(t, group[0].Name+" has three voters", func() bool {
			members, _ := harness.Client(group...).Replicas(t.Context())
			return len(members) == 3 && members[0].Voter && members[1].Voter && members[2].Voter
		})
	}
	tr.coordinators[0].AwaitNodes(4)
	for _, d := range slices.Concat(tr.nodes[0], tr.nodes[1], tr.zones[0][:1], tr.zones[1][:1], tr.cluster[:1]) {
		harness.Eventually(t, d.Name+" runs nothing", func() bool {
			view, err := harness.Client(d).Tree(t.Context(), 0)
			return err == nil && view.Running == 0
		})
	}
}
