package mesos

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"net"
	"strconv"
	"strings"

	"github.com/tasktier/tasktier/task"
)

// These are the parts of mesos.v1's messages that are used here, in their JSON form.

type id struct {
	Value string `json:"value"`
}

type kind struct {
	Type string `json:"type"`
}

// call has the field that its Type names.
type call struct {
	Type        string `json:"type"`
	FrameworkID id     `json:"framework_id,omitzero"`
	Subscribe   struct {
		Info       frameworkInfo `json:"framework_info"`
		Suppressed []string      `json:"suppressed_roles"`
	} `json:"subscribe,omitzero"`
	Accept      answer  `json:"accept,omitzero"`
	Decline     answer  `json:"decline,omitzero"`
	Kill        taskRef `json:"kill,omitzero"`
	Acknowledge taskRef `json:"acknowledge,omitzero"`
	// Reconcile with no tasks asks after all that the master knows.
	Reconcile *reconcile `json:"reconcile,omitempty"`
}

type reconcile struct {
	Tasks []taskRef `json:"tasks,omitempty"`
}

type frameworkInfo struct {
	ID              id       `json:"id"`
	Name            string   `json:"name"`
	User            string   `json:"user"`
	Principal       string   `json:"principal,omitempty"`
	Roles           []string `json:"roles"`
	FailoverSeconds float64  `json:"failover_timeout"`
	Checkpoint      bool     `json:"checkpoint"`
	Capabilities    []kind   `json:"capabilities"`
}

// answer accepts or declines offers.
type answer struct {
	OfferIDs   []id        `json:"offer_ids"`
	Operations []operation `json:"operations,omitempty"`
	Filters    struct {
		RefuseSeconds float64 `json:"refuse_seconds"`
	} `json:"filters"`
}

type operation struct {
	Type   string `json:"type"`
	Launch struct {
		Tasks []taskInfo `json:"task_infos"`
	} `json:"launch"`
}

type taskRef struct {
	TaskID     id          `json:"task_id"`
	AgentID    id          `json:"agent_id,omitzero"`
	UUID       []byte      `json:"uuid,omitempty"`
	KillPolicy *killPolicy `json:"kill_policy,omitempty"`
}

type killPolicy struct {
	Grace struct {
		Nanoseconds int64 `json:"nanoseconds"`
	} `json:"grace_period"`
}

type taskInfo struct {
	Name       string     `json:"name"`
	TaskID     id         `json:"task_id"`
	AgentID    id         `json:"agent_id"`
	Resources  []resource `json:"resources"`
	KillPolicy killPolicy `json:"kill_policy"`
	Command    struct {
		Value       string `json:"value"`
		Environment struct {
			Variables []variable `json:"variables"`
		} `json:"environment"`
	} `json:"command"`
}

type variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// event has the field that its Type names.
type event struct {
	Type       string
	Subscribed struct {
		HeartbeatSeconds float64 `json:"heartbeat_interval_seconds"`
	}
	Offers struct{ Offers []offer }
	Update struct{ Status status }
	Error  struct{ Message string }
}

type status struct {
	TaskID    id      `json:"task_id"`
	AgentID   id      `json:"agent_id"`
	State     string  `json:"state"`
	Reason    string  `json:"reason,omitempty"`
	Message   string  `json:"message,omitempty"`
	Timestamp float64 `json:"timestamp,omitempty"`
	// UUID is set if the agent repeats the update until it is acknowledged.
	UUID []byte `json:"uuid,omitempty"`
}

type offer struct {
	ID      id
	AgentID id `json:"agent_id"`
	URL     struct {
		Address struct {
			Hostname, IP string
			Port         int
		}
	}
	Resources []resource
}

// agentURL takes the scheme of the master's URL, since an offer says http even if the agent uses TLS.
func (o offer) agentURL(master string) string {
	scheme, _, _ := strings.Cut(master, "://")
	at := o.URL.Address
	return scheme + "://" + net.JoinHostPort(cmp.Or(at.Hostname, at.IP), strconv.Itoa(at.Port))
}

// resource must go back to the master with the role and reservation that it was offered with.
type resource struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Scalar struct {
		Value float64 `json:"value"`
	} `json:"scalar"`
	Role         string          `json:"role,omitempty"`
	Allocation   json.RawMessage `json:"allocation_info,omitempty"`
	Reservation  json.RawMessage `json:"reservation,omitempty"`
	Reservations json.RawMessage `json:"reservations,omitempty"`
	Revocable    json.RawMessage `json:"revocable,omitempty"`
}

// amounts has thousandths, which are what Mesos counts in, by its name for each resource.
type amounts map[string]int64

func (r resource) thousandths() int64 {
	if r.Type != "SCALAR" || r.Revocable != nil {
		return 0
	}
	return int64(math.Round(r.Scalar.Value * 1000))
}

// take returns the resources that make up needs, and what is left of offered. If it lacks any, ok is false.
func take(offered []resource, needs amounts) (taken, left []resource, ok bool) {
	needs = maps.Clone(needs)
	for _, r := range offered {
		has := r.thousandths()
		if part := min(has, needs[r.Name]); part > 0 {
			r.Scalar.Value = float64(part) / 1000
			taken = append(taken, r)
			r.Scalar.Value = float64(has-part) / 1000
			if needs[r.Name] -= part; needs[r.Name] == 0 {
				delete(needs, r.Name)
			}
		}
		left = append(left, r)
	}
	return taken, left, len(needs) == 0
}

// usable sums those of an agent's resources that are not reserved for some other role.
func usable(resources []resource, role string) task.Resources {
	sum := task.Resources{Named: map[string]int64{}}
	for _, r := range resources {
		switch n := r.thousandths(); {
		case n == 0, r.Name == "disk", r.Role != "" && r.Role != "*" && !strings.HasPrefix(role+"/", r.Role+"/"):
		case r.Name == "cpus":
			sum.MilliCPU += n
		case r.Name == "mem":
			sum.Memory += n / 1000 << 20
		case r.Name == "gpus":
			sum.Named["gpu"] += n / 1000
		default:
			sum.Named[r.Name] += n / 1000
		}
	}
	return sum
}
