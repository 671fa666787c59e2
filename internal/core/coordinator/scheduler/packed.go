package scheduler

import (
	"time"

	"github.com/tasktier/tasktier/task"
)

//go:generate go run github.com/tinylib/msgp@v1.6.5 -io=false -tests=false -unexported

//msgp:newtime
//msgp:timezone utc
//msgp:replace task.Spec with:wire.Spec

//msgp:ignore TemplateRecord

// TemplateRecord is a Template that is stored by itself. The methods are not Template's own, since
// whatever embeds one would then be stored without its other fields.
type TemplateRecord Template

type packedTemplate struct {
	Serial      uint64     `msg:"s,omitempty"`
	SubmittedAt time.Time  `msg:"sa,omitempty"`
	Spec        *task.Spec `msg:"sp,omitempty"`
	User        string     `msg:"u,omitempty"`
	Team        string     `msg:"t,omitempty"`
	Route       string     `msg:"r,omitempty"`
	Priority    int        `msg:"p,omitempty"`
	Preemptible bool       `msg:"pr,omitempty"`
}

func (r *TemplateRecord) packed() *packedTemplate {
	return &packedTemplate{r.Serial, r.SubmittedAt, r.Spec, r.User, r.Team, r.Route, r.Priority, r.Preemptible}
}

// MarshalMsg implements msgp.Marshaler.
func (r *TemplateRecord) MarshalMsg(b []byte) ([]byte, error) { return r.packed().MarshalMsg(b) }

// Msgsize implements msgp.Sizer.
func (r *TemplateRecord) Msgsize() int { return r.packed().Msgsize() }

// UnmarshalMsg implements msgp.Unmarshaler.
func (r *TemplateRecord) UnmarshalMsg(b []byte) ([]byte, error) {
	var p packedTemplate
	b, err := p.UnmarshalMsg(b)
	*r = TemplateRecord{
		Serial: p.Serial, SubmittedAt: p.SubmittedAt, Spec: p.Spec, User: p.User, Team: p.Team, Route: p.Route,
		Priority: p.Priority, Preemptible: p.Preemptible,
	}
	return b, err
}
