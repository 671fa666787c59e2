package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tasktier/tasktier/routes"
	"github.com/tasktier/tasktier/task"
)

// inFile moves to an empty directory and writes the file t.properties there.
func inFile(t *testing.T, text string) Sources {
	t.Helper()
	t.Chdir(t.TempDir())
	write(t, "t.properties", text)
	return Sources{File: "t.properties"}
}

func write(t *testing.T, file, text string) {
	t.Helper()
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func load(t *testing.T, daemon Daemon, from Sources) *Settings {
	t.Helper()
	s, err := Load(daemon, from)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s is %+v, want %+v", what, got, want)
	}
}

func TestDefaults(t *testing.T) {
	from := Sources{Sets: []string{"data.dir=/d"}}
	s := load(t, TierMaster, from)
	same(t, "http", s.HTTP, HTTP{Address: "127.0.0.1:7701", Advertise: "http://127.0.0.1:7701"})
	same(t, "tier", s.Tier, Tier{Kind: "node", Level: "node", LostAfter: time.Minute, ForgetAfter: time.Hour, Lease: time.Minute})
	same(t, "node", s.Node, Node{Ports: PortRange{20000, 29999}, LogLimit: 64 << 20})
	same(t, "deadhand", s.Deadhand, Deadhand{Timeout: 5 * time.Minute, Interval: 30 * time.Second, Host: "127.0.0.1"})
	same(t, "provider", s.Pool.Provider, "")
	same(t, "gossip", s.Gossip.Address, "127.0.0.1:0")
	same(t, "warnings", s.Warnings, nil)
	same(t, "a coordinator's address", load(t, Coordinator, from).HTTP.Address, "127.0.0.1:7700")
}

func TestPrecedence(t *testing.T) {
	from := inFile(t, "data.dir=/file\nname=file\nhistory.max=1\nauth.token_file=missing\n"+
		"tiers.az-a.urls=http://127.0.0.1:1\nreplicas=http://127.0.0.1:9\n")
	from.Environ = []string{
		"TASKTIER_NAME=env", "TASKTIER_HISTORY_MAX=2", "TASKTIER_AUTH_TOKEN=secret", "TASKTIER_TIERS_AZ_A_LOST_AFTER=5s",
		"TASKTIER_TIERS_NEW_URLS=http://127.0.0.1:2", "TASKTIER_NODE_CPU=4", "TASKTIER_HISTORY_KEPE=1h",
		"TASKTIER_URL=http://127.0.0.1:3", "TASKTIER_TOKEN=other", "TASKTIER_CA_FILE=/ca", "TASKTIER_SERVICE_HOST=h",
	}
	from.Sets = []string{"name=first", "name=set", "replicas="}
	s := load(t, Coordinator, from)
	same(t, "name", s.Name, "set")
	same(t, "history.max", s.History.Max, 2)
	same(t, "data.dir", s.DataDir, "/file")
	same(t, "tokens", s.Auth.Tokens, []string{"secret"})
	same(t, "replicas", s.Replicas, nil)
	same(t, "tiers", s.Tiers, map[string]Target{
		"az-a": {URLs: []string{"http://127.0.0.1:1"}, LostAfter: 5 * time.Second},
		"new":  {URLs: []string{"http://127.0.0.1:2"}, LostAfter: time.Minute},
	})
	same(t, "warnings", s.Warnings, []string{"the environment: TASKTIER_HISTORY_KEPE names no setting; did you mean TASKTIER_HISTORY_KEEP?"})
}

func TestRoutes(t *testing.T) {
	s := load(t, Coordinator, inFile(t, `data.dir=/d
tiers.b.urls=http://127.0.0.1:2/
TIERS.A.URLS=http://127.0.0.1:1
routes.RealTime.tiers=b, A
ROUTES.REALTIME.PRIORITY=010
routes.realtime.when_full=preempt,grow
routes.realtime.preemptible=no
routes.realtime.max_wait=1m
routes.realtime.match.Source=wiki, news
routes.realtime.match.tiers=gold
`))
	want := routes.New("RealTime", "b", "a")
	want.Priority, want.Preemptible, want.MaxWait = 10, false, task.Duration(time.Minute)
	want.WhenFull = []routes.Step{routes.Preempt, routes.Grow, routes.Wait}
	want.Match = map[string][]string{"Source": {"wiki", "news"}, "tiers": {"gold"}}
	same(t, "routes", s.Routes, routes.Table{"RealTime": want, "default": routes.New("default", "a", "b")})
}

func TestLabelsKeepTheirCaseAndText(t *testing.T) {
	from := inFile(t, "data.dir=/d\ntier.labels.Rack=${X}\nTIER.LABELS.rack=r\ntier.labels.a=1\ntier.labels.a.b=2\ntier.labels.Row=1\n")
	from.Environ = []string{"X=expanded", "TASKTIER_TIER_LABELS_ROW=7", "TASKTIER_TIER_LABELS_DISK=ssd"}
	same(t, "labels", load(t, TierMaster, from).Tier.Labels,
		map[string]string{"Rack": "${X}", "rack": "r", "a": "1", "a.b": "2", "Row": "7", "disk": "ssd"})
}

func TestTextInQuotesIsKeptWithAWarning(t *testing.T) {
	s := load(t, TierMaster, inFile(t, "data.dir=/d\ntier.labels.a='b'"))
	same(t, "labels", s.Tier.Labels, map[string]string{"a": "'b'"})
	same(t, "warnings", s.Warnings, []string{"t.properties:2: tier.labels.a: is taken whole, as written (quotes are part of a value, so leave them out)"})
}

func TestDevicesCountAsUnits(t *testing.T) {
	s := load(t, TierMaster, inFile(t, "data.dir=/d\nnode.devices.gpu=0,1\nnode.cpu=0.5\nnode.memory=1.5 GiB"))
	same(t, "capacity", s.Node.Capacity, task.Resources{MilliCPU: 500, Memory: 3 << 29, Named: map[string]int64{"gpu": 2}})
}

func TestEffectiveHasNoSecretAndReadsBack(t *testing.T) {
	from := inFile(t, "data.dir=d\nauth.token_file=token\nauth.users.ci.token=hush3\ntiers.a.urls=http://127.0.0.1:1\ntiers.a.token=hush4\nroutes.r.match.k=v")
	write(t, "token", "\ufeffhush1\r\n\r\nhush2 \r\n")
	s := load(t, Coordinator, from)
	same(t, "tokens", s.Auth.Tokens, []string{"hush1", "hush2"})
	same(t, "data.dir is absolute", filepath.IsAbs(s.DataDir), true)
	if strings.Contains(s.Effective(), "hush") {
		t.Errorf("a secret is shown:\n%s", s.Effective())
	}
	write(t, from.File, s.Effective())
	from.Sets = []string{"auth.users.ci.token=x", "tiers.a.token=y"}
	same(t, "the settings read back", load(t, Coordinator, from).Effective(), s.Effective())
}

func TestFaults(t *testing.T) {
	for _, c := range []struct {
		daemon     Daemon
		text, want string
	}{
		{TierMaster, "http.adress=x", "t.properties:2: http.adress: is not a setting; did you mean http.address?"},
		{Coordinator, "routes.rt.when_ful=wait", "did you mean routes.rt.when_full?"},
		{TierMaster, "auth.tokenfile=hush", "did you mean auth.token_file?"},
		{TierMaster, "hush0123456789==", "t.properties:2: is not a setting; write key = value"},
		{TierMaster, "name=a\n\nNAME=b", "t.properties:4: NAME: is set twice; t.properties:2 has name too"},
		{TierMaster, "auth.token=hush\nauth.token_file=f", "t.properties:3: auth.token_file: is set twice"},
		{TierMaster, "auth.token=hush # mine", "no space in it (a comment needs a line of its own)"},
		{TierMaster, "auth.token_file=/no/such", "t.properties:2: auth.token_file: open /no/such"},
		{TierMaster, "deadhand.timeout=30", `t.properties:2: deadhand.timeout: "30" is not a duration; write it with a unit`},
		{TierMaster, "deadhand.timeout=0s", "must be more than zero"},
		{TierMaster, "deadhand.interval=5m", "t.properties:2: deadhand.interval: must be less than deadhand.timeout"},
		{TierMaster, "node.cpu=NaN", "is not a number of cores"},
		{TierMaster, "node.cpu=1,5", "is not a number of cores"},
		{TierMaster, "node.ports=9-1", "is not a range of ports"},
		{TierMaster, "node.resources.cpu=1", "did you mean node.cpu?"},
		{TierMaster, "node.resources.gpu=3\nnode.devices.gpu=0", "is 3, but node.devices.gpu lists 1"},
		{TierMaster, `name=\u12`, `t.properties:2: name: \u must be followed`},
		{TierMaster, "tier.kind=leaf", `"leaf" is not one of branch, node,`},
		{TierMaster, "tls.disabled=maybe", "is neither true nor false"},
		{TierMaster, "http.address=0.0.0.0:1", "t.properties:2: http.address: 0.0.0.0:1 can be reached from other hosts"},
		{TierMaster, "http.address=:1", "can be reached from other hosts"},
		{TierMaster, `tls.ca_file="/ca"`, "is not a likely path (quotes are part of a value, so leave them out)"},
		{TierMaster, "tls.cert_file=c", "needs tls.key_file"},
		{TierMaster, "tier.parent=http://127.0.0.1:1", "t.properties:2: tier.parent: needs auth.token"},
		{TierMaster, "tier.parent=127.0.0.1:1", "is not a URL"},
		{TierMaster, "tier.parent=http://u:hush@127.0.0.1:1", "must hold no user or password"},
		{TierMaster, "auth.token=hush\ntier.parent=http://127.0.0.1:7701", "is this daemon itself"},
		{TierMaster, "pool.provider=process", "only a branch has a pool"},
		{TierMaster, "tier.kind=branch\npool.provider=process", "needs pool.max"},
		{TierMaster, "tier.kind=branch\ntier.lost_after=2m\ntier.forget_after=1m", "must be at least tier.lost_after"},
		{TierMaster, "routes.r.tiers=a", "is a setting of a coordinator, and this is a tier master"},
		{Coordinator, "replicas=http://127.0.0.1:7700,http://127.0.0.1:2", "needs name to be set"},
		{Coordinator, "replicas=http://127.0.0.1:2", "must include this replica, which is http://127.0.0.1:7700"},
		{Coordinator, "routes.r.tiers=mian", `t.properties:2: routes.r.tiers: there is no tier "mian"`},
		{Coordinator, "routes.r.when_full=wait,grow", `"wait" must come last`},
		{Coordinator, "tiers.a.token=hush", "t.properties:2: tiers.a.token: the tier has no URL"},
		{Coordinator, "auth.users.u.role=read", "t.properties:2: auth.users.u.role: the user has no token"},
		{Coordinator, "auth.users.admin.token=hush", "admin is the holder of auth.token"},
		{Coordinator, "auth.token=hush\nauth.users.u.token=hush", "is also the token of admin"},
	} {
		_, err := Load(c.daemon, inFile(t, "data.dir=/d\n"+c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %v\nwant %q, and no secret", c.text, err, c.want)
		}
	}
	if _, err := Load(TierMaster, Sources{}); err == nil || !strings.HasPrefix(err.Error(), "data.dir: is required") {
		t.Errorf("no settings gave %v", err)
	}
}
