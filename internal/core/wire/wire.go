// Package wire owns the binary form of messages, and of the parts of records that each task has: MessagePack,
// by code that msgp generates. It does no I/O.
//
// Each type here repeats the fields of a public one and gives them keys, so that the public type needs no
// methods. The code converts between the two, and so stops compiling when they differ: repeat the change here,
// and run go generate. A key that has been released never changes, and one that is not known is skipped.
package wire

import (
	"encoding/json"
	"time"

	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

//go:generate go run github.com/tinylib/msgp@v1.6.5 -io=false -tests=false -unexported

//msgp:newtime
//msgp:timezone utc
//msgp:limit arrays:262144 maps:262144
//msgp:replace json.RawMessage with:[]byte
//msgp:replace task.Duration with:int64
//msgp:replace task.State with:string
//msgp:replace task.Reason with:string
//msgp:replace task.Strategy with:string
//msgp:replace tier.Capability with:string
//msgp:replace tier.Mode with:int
//msgp:replace tier.Drain with:int
//msgp:replace task.Request with:resources
//msgp:replace task.Resources with:resources
//msgp:replace task.Run with:Run
//msgp:replace task.Outputs with:outputs
//msgp:replace task.Refusal with:Refusal
//msgp:replace task.Attempt with:Attempt
//msgp:replace task.Spec with:Spec
//msgp:replace task.Notify with:Notify
//msgp:replace task.Placement with:placement
//msgp:replace task.Lock with:lock
//msgp:replace task.File with:file
//msgp:replace task.Partition with:Partition
//msgp:replace task.Health with:health
//msgp:replace tier.Number with:number
//msgp:replace tier.Stamp with:Stamp
//msgp:replace tier.Message with:Message
//msgp:replace tier.Orders with:orders
//msgp:replace tier.GangOrders with:gangOrders
//msgp:replace tier.Standing with:standing
//msgp:replace tier.Demand with:demand
//msgp:replace tier.Work with:Work
//msgp:replace tier.Filing with:filing
//msgp:replace tier.Offer with:Offer
//msgp:replace tier.Cancel with:Cancel
//msgp:replace tier.Reports with:reports
//msgp:replace tier.Report with:Report
//msgp:replace tier.Hold with:Hold
//msgp:replace tier.Room with:room
//msgp:replace tier.Band with:band
//msgp:replace tier.Backfill with:backfill

// What is seldom sent stays JSON, within the rest.
//
//msgp:shim tier.Round as:string using:toJSON/fromJSON[tier.Round] mode:convert
//msgp:shim tier.Profile as:string using:toJSON/fromJSON[tier.Profile] mode:convert
//msgp:shim tier.Roster as:string using:toJSON/fromJSON[tier.Roster] mode:convert
//msgp:shim tier.Survey as:string using:toJSON/fromJSON[tier.Survey] mode:convert
//msgp:shim tier.Gathering as:string using:toJSON/fromJSON[tier.Gathering] mode:convert
//msgp:shim tier.Answer as:string using:toJSON/fromJSON[tier.Answer] mode:convert

type resources struct {
	MilliCPU int64            `msg:"mc,omitempty"`
	Memory   int64            `msg:"m,omitempty"`
	Named    map[string]int64 `msg:"n,omitempty"`
}

// Run is a task.Run.
type Run struct {
	State        task.State        `msg:"s,omitempty"`
	Reason       task.Reason       `msg:"r,omitempty"`
	Message      string            `msg:"m,omitempty"`
	ExitCode     *int              `msg:"ec,omitempty"`
	Signal       int               `msg:"si,omitempty"`
	Result       json.RawMessage   `msg:"re,omitempty"`
	Outputs      *task.Outputs     `msg:"o,omitempty"`
	Path         string            `msg:"p,omitempty"`
	Node         string            `msg:"n,omitempty"`
	PID          int               `msg:"pi,omitempty"`
	DeadhandURL  string            `msg:"du,omitempty"`
	TaskDir      string            `msg:"td,omitempty"`
	ImageDigest  string            `msg:"id,omitempty"`
	Addresses    map[string]string `msg:"a,omitempty"`
	Healthy      bool              `msg:"h,omitempty"`
	Suspect      bool              `msg:"su,omitempty"`
	Unreachable  bool              `msg:"u,omitempty"`
	StartedAt    time.Time         `msg:"sa,omitempty"`
	FinishedAt   time.Time         `msg:"fa,omitempty"`
	CPUTimeMS    int64             `msg:"ctm,omitempty"`
	PeakRSSBytes int64             `msg:"prb,omitempty"`
}

type outputs struct {
	Digest string `msg:"d,omitempty"`
	Bytes  int64  `msg:"b,omitempty"`
	Files  int    `msg:"f,omitempty"`
}

// Refusal is a task.Refusal.
type Refusal struct {
	Path    string      `msg:"p,omitempty"`
	Reason  task.Reason `msg:"r,omitempty"`
	Message string      `msg:"m,omitempty"`
}

// Attempt is a task.Attempt.
type Attempt struct {
	Number   int    `msg:"n,omitempty"`
	ID       string `msg:"i,omitempty"`
	Tier     string `msg:"t,omitempty"`
	task.Run `msg:"r,omitempty"`
}

// Spec is a task.Spec.
type Spec struct {
	ID          string            `msg:"i,omitempty"`
	Command     []string          `msg:"c,omitempty"`
	Env         map[string]string `msg:"e,omitempty"`
	Dir         string            `msg:"d,omitempty"`
	Image       string            `msg:"im,omitempty"`
	Labels      map[string]string `msg:"l,omitempty"`
	Resources   task.Request      `msg:"r,omitempty"`
	Timeout     task.Duration     `msg:"t,omitempty"`
	KillGrace   *task.Duration    `msg:"kg,omitempty"`
	Route       string            `msg:"ro,omitempty"`
	Priority    *int              `msg:"p,omitempty"`
	Preemptible *bool             `msg:"pr,omitempty"`
	Preempt     bool              `msg:"pre,omitempty"`
	Retries     int               `msg:"re,omitempty"`
	Rerun       *bool             `msg:"rer,omitempty"`
	Fenced      bool              `msg:"f,omitempty"`
	Ports       []string          `msg:"po,omitempty"`
	Notify      *task.Notify      `msg:"n,omitempty"`
	Placement   *task.Placement   `msg:"pl,omitempty"`
	Locks       []task.Lock       `msg:"lo,omitempty"`
	LockGroup   string            `msg:"lg,omitempty"`
	After       []string          `msg:"a,omitempty"`
	Stdin       bool              `msg:"s,omitempty"`
	TTY         bool              `msg:"tt,omitempty"`
	Files       []task.File       `msg:"fi,omitempty"`
	Setup       []string          `msg:"se,omitempty"`
	Outputs     []string          `msg:"o,omitempty"`
}

// Notify is a task.Notify.
type Notify struct {
	URL   string `msg:"u,omitempty"`
	Token string `msg:"t,omitempty"`
}

type placement struct {
	Node     string            `msg:"n,omitempty"`
	Key      string            `msg:"k,omitempty"`
	Require  map[string]string `msg:"r,omitempty"`
	Group    string            `msg:"g,omitempty"`
	Apart    string            `msg:"a,omitempty"`
	MaxPer   int               `msg:"mp,omitempty"`
	Strategy task.Strategy     `msg:"s,omitempty"`
}

type lock struct {
	Name     string `msg:"n,omitempty"`
	Interval string `msg:"i,omitempty"`
	Shared   bool   `msg:"s,omitempty"`
}

type file struct {
	Digest     string `msg:"d,omitempty"`
	Path       string `msg:"p,omitempty"`
	Unpack     bool   `msg:"u,omitempty"`
	AfterSetup bool   `msg:"as,omitempty"`
}

// Partition is a task.Partition.
type Partition struct {
	Inputs []string          `msg:"i,omitempty"`
	Node   string            `msg:"n,omitempty"`
	Key    string            `msg:"k,omitempty"`
	Env    map[string]string `msg:"e,omitempty"`
	Args   []string          `msg:"a,omitempty"`
	Labels map[string]string `msg:"l,omitempty"`
}

type health struct {
	Port     string        `msg:"p,omitempty"`
	Path     string        `msg:"pa,omitempty"`
	Grace    task.Duration `msg:"g,omitempty"`
	Interval task.Duration `msg:"i,omitempty"`
}

type number struct {
	Term uint64 `msg:"t,omitempty"`
	Seq  uint64 `msg:"s,omitempty"`
}

// Stamp is a tier.Stamp.
type Stamp struct {
	tier.Number `msg:"n,omitempty"`
	Revision    uint64 `msg:"r,omitempty"`
}

// Message is a tier.Message.
type Message struct {
	Stamp   tier.Stamp    `msg:"s,omitempty"`
	Seen    tier.Stamp    `msg:"se,omitempty"`
	Ack     tier.Number   `msg:"a,omitempty"`
	Orders  *tier.Orders  `msg:"o,omitempty"`
	Reports *tier.Reports `msg:"r,omitempty"`
	Room    *tier.Room    `msg:"ro,omitempty"`
	Lease   task.Duration `msg:"l,omitempty"`
}

type orders struct {
	Works           []*tier.Work  `msg:"w,omitempty"`
	Offers          []tier.Offer  `msg:"o,omitempty"`
	Cancels         []tier.Cancel `msg:"c,omitempty"`
	tier.GangOrders `msg:"go,omitempty"`
	tier.Standing   `msg:"s,omitempty"`
}

type gangOrders struct {
	Rosters    []*tier.Roster    `msg:"r,omitempty"`
	Surveys    []*tier.Survey    `msg:"s,omitempty"`
	Gatherings *[]tier.Gathering `msg:"g,omitempty"`
}

type standing struct {
	Beat   task.Duration `msg:"b,omitempty"`
	Drain  tier.Drain    `msg:"d,omitempty"`
	Demand []tier.Demand `msg:"de,omitempty"`
	Above  int           `msg:"a,omitempty"`
	Retire uint64        `msg:"r,omitempty"`
}

type demand struct {
	Needs      task.Resources    `msg:"n,omitempty"`
	Require    map[string]string `msg:"r,omitempty"`
	Count      int               `msg:"c,omitempty"`
	Priority   int               `msg:"p,omitempty"`
	MaxPerNode int               `msg:"mpn,omitempty"`
	Grow       bool              `msg:"g,omitempty"`
	Ready      bool              `msg:"re,omitempty"`
}

// Work is a tier.Work.
type Work struct {
	Key         string            `msg:"k,omitempty"`
	Spec        *task.Spec        `msg:"s,omitempty"`
	Owner       string            `msg:"o,omitempty"`
	User        string            `msg:"u,omitempty"`
	Path        string            `msg:"p,omitempty"`
	Route       string            `msg:"r,omitempty"`
	Priority    int               `msg:"pr,omitempty"`
	Preemptible bool              `msg:"pre,omitempty"`
	Job         string            `msg:"j,omitempty"`
	Stage       string            `msg:"st,omitempty"`
	Service     string            `msg:"se,omitempty"`
	Count       int               `msg:"c,omitempty"`
	Health      *task.Health      `msg:"h,omitempty"`
	Upstream    *string           `msg:"up,omitempty"`
	Inherited   map[string]string `msg:"i,omitempty"`
	KeptApart   bool              `msg:"ka,omitempty"`
	Requires    []tier.Capability `msg:"re,omitempty"`
	Round       *tier.Round       `msg:"ro,omitempty"`
	Filing      tier.Filing       `msg:"f,omitempty"`
}

type filing struct {
	Store    string `msg:"s,omitempty"`
	Logs     string `msg:"l,omitempty"`
	MaxBytes int64  `msg:"mb,omitempty"`
	Receive  bool   `msg:"r,omitempty"`
}

// Offer is a tier.Offer.
type Offer struct {
	ID        string          `msg:"i,omitempty"`
	Work      string          `msg:"w,omitempty"`
	Task      string          `msg:"t,omitempty"`
	Number    int             `msg:"n,omitempty"`
	Index     int             `msg:"in,omitempty"`
	Partition *task.Partition `msg:"p,omitempty"`
	Memory    int64           `msg:"m,omitempty"`
	LockToken uint64          `msg:"lt,omitempty"`
	Mode      tier.Mode       `msg:"mo,omitempty"`
	Hold      task.Duration   `msg:"h,omitempty"`
	Spare     bool            `msg:"s,omitempty"`
	Prefer    string          `msg:"pr,omitempty"`
	Avoid     string          `msg:"a,omitempty"`
	Shun      string          `msg:"sh,omitempty"`
	Seat      string          `msg:"se,omitempty"`
}

// Cancel is a tier.Cancel.
type Cancel struct {
	ID        string      `msg:"i,omitempty"`
	Reason    task.Reason `msg:"r,omitempty"`
	Message   string      `msg:"m,omitempty"`
	IfWaiting bool        `msg:"iw,omitempty"`
}

type reports struct {
	Attempts  []tier.Report  `msg:"a,omitempty"`
	Answers   []*tier.Answer `msg:"an,omitempty"`
	Profile   *tier.Profile  `msg:"p,omitempty"`
	WantLease bool           `msg:"wl,omitempty"`
}

// Report is a tier.Report.
type Report struct {
	ID       string `msg:"i,omitempty"`
	task.Run `msg:"r,omitempty"`
	Refused  bool           `msg:"re,omitempty"`
	Refusals []task.Refusal `msg:"ref,omitempty"`
	Draining bool           `msg:"d,omitempty"`
	Hold     *tier.Hold     `msg:"h,omitempty"`
}

// Hold is a tier.Hold.
type Hold struct {
	Host    string `msg:"h,omitempty"`
	Port    int    `msg:"p,omitempty"`
	Secret  string `msg:"s,omitempty"`
	PMIPort int    `msg:"pp,omitempty"`
}

type room struct {
	Free        task.Resources   `msg:"f,omitempty"`
	Shapes      []task.Resources `msg:"s,omitempty"`
	Backlog     task.Resources   `msg:"b,omitempty"`
	Held        []tier.Band      `msg:"h,omitempty"`
	Preemptible []tier.Band      `msg:"p,omitempty"`
	Ganged      task.Resources   `msg:"g,omitempty"`
	Backfill    *tier.Backfill   `msg:"ba,omitempty"`
	Used        task.Resources   `msg:"u,omitempty"`
	Attempts    int              `msg:"a,omitempty"`
	Unstarted   int              `msg:"un,omitempty"`
	MilliLoad   int64            `msg:"ml,omitempty"`
	Turnover    uint64           `msg:"t,omitempty"`
	Yield       *int             `msg:"y,omitempty"`
}

type band struct {
	Priority int            `msg:"p,omitempty"`
	Total    task.Resources `msg:"t,omitempty"`
	Largest  task.Resources `msg:"l,omitempty"`
}

type backfill struct {
	Total   task.Resources `msg:"t,omitempty"`
	Largest task.Resources `msg:"l,omitempty"`
	For     task.Duration  `msg:"f,omitempty"`
}

func toJSON[T any](value T) (string, error) {
	text, err := json.Marshal(&value)
	return string(text), err
}

func fromJSON[T any](text string) (value T, err error) {
	err = json.Unmarshal([]byte(text), &value)
	return value, err
}
