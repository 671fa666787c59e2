package api

import (
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

// scheduleKeeper is the part of a Coordinator that has the schedules.
type scheduleKeeper interface {
	PutSchedule(caller tier.Caller, schedule *task.Schedule) (created bool, err error)
	ShowSchedule(name string) (task.ScheduleStatus, error)
	Schedules(task.Filter) (list []task.ScheduleStatus, next string)
	PauseSchedule(caller tier.Caller, name string, paused bool) error
	RunSchedule(caller tier.Caller, name, key string) (id string, created bool, err error)
	DeleteSchedule(caller tier.Caller, name string) (task.ScheduleStatus, error)
}

type schedulePage struct {
	Schedules []task.ScheduleStatus `json:"schedules"`
	Next      string                `json:"next,omitempty"`
}

type runRequest struct {
	// Key is any name. A call that repeats it starts no second run.
	Key string `json:"key,omitempty"`
}

type (
	whenSchema    struct{}
	overlapSchema struct{}
)

func (whenSchema) Schema(huma.Registry) *huma.Schema {
	return enumSchema(task.WhenSuccess, task.WhenFailure, task.WhenAlways)
}

func (overlapSchema) Schema(huma.Registry) *huma.Schema {
	return enumSchema(task.OverlapSkip, task.OverlapQueue, task.OverlapReplace, task.OverlapAllow)
}

type schedules struct{ coordinator Loop[Coordinator] }

func (s *Server) addSchedules(coordinator Loop[Coordinator]) {
	const path = "/v1/schedules/{name}"
	v := schedules{coordinator}
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/schedules", Role: auth.Read, Params: []Param{ownerParam, limitParam, cursorParam},
		ID: "listSchedules", Summary: "List schedules by name, without their jobs",
	}, v.list)
	Handle(s, Route{
		Method: http.MethodPut, Path: path, Role: auth.Submit, Creates: true,
		ID: "putSchedule", Summary: "Create or change a schedule",
	}, v.put)
	Handle(s, Route{
		Method: http.MethodGet, Path: path, Role: auth.Read,
		ID: "getSchedule", Summary: "Show a schedule, its next times and its last runs",
	}, v.get)
	Handle(s, Route{
		Method: http.MethodDelete, Path: path, Role: auth.Submit,
		ID: "deleteSchedule", Summary: "Remove a schedule; its runs go on",
	}, v.remove)
	Handle(s, Route{
		Method: http.MethodPost, Path: path + "/run", Role: auth.Submit, Params: waitParams, Creates: true, OptionalBody: true,
		ID: "runSchedule", Summary: "Start a run now",
	}, v.run)
	Handle(s, Route{
		Method: http.MethodPost, Path: path + "/pause", Role: auth.Submit,
		ID: "pauseSchedule", Summary: "Stop a schedule from firing",
	}, func(c *Call, _ *None) (task.ScheduleStatus, error) { return v.pause(c, true) })
	Handle(s, Route{
		Method: http.MethodPost, Path: path + "/resume", Role: auth.Submit,
		ID: "resumeSchedule", Summary: "Let a paused schedule fire again, from its next time",
	}, func(c *Call, _ *None) (task.ScheduleStatus, error) { return v.pause(c, false) })
}

// redactSchedule hides what redact does, in every part of the job.
func (c *Call) redactSchedule(s task.ScheduleStatus) task.ScheduleStatus {
	if s.Task = c.redact(s.Task, s.Owner); s.Job == nil {
		return s
	}
	job := *s.Job
	job.Notify, job.Stages = c.redact(&task.Spec{Notify: job.Notify}, s.Owner).Notify, slices.Clone(job.Stages)
	for i := range job.Stages {
		stage := &job.Stages[i]
		stage.Task, stage.Partitions = *c.redact(&stage.Task, s.Owner), slices.Clone(stage.Partitions)
		for k, p := range stage.Partitions {
			stage.Partitions[k].Env = c.redact(&task.Spec{Env: p.Env}, s.Owner).Env
		}
	}
	s.Job = &job
	return s
}

func (v schedules) list(c *Call, _ *None) (schedulePage, error) {
	filter := c.filter()
	return Read(c, v.coordinator, func(core Coordinator) (schedulePage, error) {
		list, next := core.Schedules(filter)
		return schedulePage{list, next}, nil
	})
}

func (v schedules) get(c *Call, _ *None) (task.ScheduleStatus, error) {
	name := c.Path("name")
	status, err := Read(c, v.coordinator, func(core Coordinator) (task.ScheduleStatus, error) { return core.ShowSchedule(name) })
	return c.redactSchedule(status), err
}

func (v schedules) change(c *Call, apply func(core Coordinator, name string) error) (task.ScheduleStatus, error) {
	name := c.Path("name")
	status, err := change(c, v.coordinator,
		func(core Coordinator) error { return apply(core, name) },
		func(core Coordinator) (task.ScheduleStatus, error) { return core.ShowSchedule(name) })
	return c.redactSchedule(status), err
}

func (v schedules) put(c *Call, schedule *task.Schedule) (task.ScheduleStatus, error) {
	if err := c.nameFromPath(&schedule.Name); err != nil {
		return task.ScheduleStatus{}, err
	}
	if err := schedule.Validate(); err != nil {
		return task.ScheduleStatus{}, err
	}
	var created bool
	status, err := v.change(c, func(core Coordinator, _ string) (err error) {
		created, err = core.PutSchedule(c.User.Caller(), schedule)
		return err
	})
	c.Created(created)
	return status, err
}

func (v schedules) pause(c *Call, paused bool) (task.ScheduleStatus, error) {
	return v.change(c, func(core Coordinator, name string) error { return core.PauseSchedule(c.User.Caller(), name, paused) })
}

func (v schedules) remove(c *Call, _ *None) (task.ScheduleStatus, error) {
	var last task.ScheduleStatus
	name := c.Path("name")
	return change(c, v.coordinator, func(core Coordinator) (err error) {
		last, err = core.DeleteSchedule(c.User.Caller(), name)
		return err
	}, func(Coordinator) (task.ScheduleStatus, error) { return last, nil })
}

func (v schedules) run(c *Call, in *runRequest) (task.JobStatus, error) {
	if in.Key != "" {
		if err := task.CheckName("key", in.Key); err != nil {
			return task.JobStatus{}, err
		}
	}
	name := c.Path("name")
	return jobs(v).do(c, func(core Coordinator, caller tier.Caller) (string, bool, error) {
		return core.RunSchedule(caller, name, in.Key)
	})
}
