package api

import (
	"log/slog"
	"net/http"

	corejobs "github.com/tasktier/tasktier/internal/core/coordinator/jobs"
	"github.com/tasktier/tasktier/internal/host/auth"
	"github.com/tasktier/tasktier/task"
	"github.com/tasktier/tasktier/tier"
)

type jobPage struct {
	Jobs []task.JobStatus `json:"jobs"`
	Next string           `json:"next,omitempty"`
}

type jobs struct{ coordinator Loop[Coordinator] }

func (s *Server) addJobs(coordinator Loop[Coordinator]) {
	j := jobs{coordinator}
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/jobs", Role: auth.Submit, Params: waitParams, Creates: true, batches: true,
		ID: "submitJob", Summary: "Submit a job; the same id and job again make no second one",
	}, j.submit)
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/jobs", Role: auth.Read, Params: []Param{stateParam, ownerParam, labelParam, limitParam, cursorParam},
		ID: "listJobs", Summary: "List jobs, oldest first",
	}, j.list)
	Handle(s, Route{
		Method: http.MethodGet, Path: "/v1/jobs/{id}", Role: auth.Read, Params: waitParams,
		ID: "getJob", Summary: "Show a job",
	}, j.get)
	Handle(s, Route{
		Method: http.MethodDelete, Path: "/v1/jobs/{id}", Role: auth.Submit, Params: waitParams,
		ID: "cancelJob", Summary: "End a job and its tasks",
	}, func(c *Call, _ *None) (task.JobStatus, error) { return j.change(c, Coordinator.CancelJob) })
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/jobs/{id}/close", Role: auth.Submit, Params: waitParams,
		ID: "closeJob", Summary: "Say that an open job will get no more stages or inputs",
	}, func(c *Call, _ *None) (task.JobStatus, error) { return j.change(c, Coordinator.CloseJob) })
	Handle(s, Route{
		Method: http.MethodPost, Path: "/v1/jobs/{id}/retry", Role: auth.Submit, Params: waitParams, Creates: true, OptionalBody: true,
		ID: "retryJob", Summary: "Make a new job of what did not succeed",
	}, j.retry)
	j.addStages(s)
}

func (j jobs) addStages(s *Server) {
	const stage = "/v1/jobs/{id}/stages/{name}"
	Handle(s, Route{
		Method: http.MethodPut, Path: stage, Role: auth.Submit, batches: true,
		ID: "putStage", Summary: "Add a stage to an open job, or replace one that has not started",
	}, j.putStage)
	Handle(s, Route{
		Method: http.MethodDelete, Path: stage, Role: auth.Submit,
		ID: "deleteStage", Summary: "Remove a stage that has not started from an open job",
	}, func(c *Call, _ *None) (task.JobStatus, error) { return j.changeStage(c, Coordinator.DeleteStage) })
	Handle(s, Route{
		Method: http.MethodPost, Path: stage + "/finish", Role: auth.Submit,
		ID: "finishStage", Summary: "Finish a stage early, as a success",
	}, func(c *Call, _ *None) (task.JobStatus, error) { return j.changeStage(c, Coordinator.FinishStage) })
	Handle(s, Route{
		Method: http.MethodPost, Path: stage + "/inputs", Role: auth.Submit,
		ID: "addInputs", Summary: "Give a stage more inputs, or seal it",
	}, j.addInputs)
}

func (j jobs) submit(c *Call, job *task.Job) (task.JobStatus, error) {
	draft := corejobs.NewDraft(job, c.batches)
	if err := draft.Validate(); err != nil {
		return task.JobStatus{}, err
	}
	return j.do(c, func(core Coordinator, caller tier.Caller) (string, bool, error) {
		return core.SubmitDraft(caller, draft)
	})
}

func (j jobs) retry(c *Call, in *task.Retry) (task.JobStatus, error) {
	id := c.Path("id")
	if err := in.Validate(); err != nil {
		return task.JobStatus{}, err
	}
	return j.do(c, func(core Coordinator, caller tier.Caller) (string, bool, error) {
		_, absent := core.Job(in.ID)
		newID, err := core.RetryJob(caller, id, in)
		return newID, absent != nil, err
	})
}

func (j jobs) putStage(c *Call, stage *task.Stage) (task.JobStatus, error) {
	if err := c.nameFromPath(&stage.Name); err != nil {
		return task.JobStatus{}, err
	}
	draft := corejobs.NewStageDraft(stage, c.batches)
	if err := draft.Validate(); err != nil {
		return task.JobStatus{}, err
	}
	return j.change(c, func(core Coordinator, caller tier.Caller, id string) error {
		return core.PutStageDraft(caller, id, draft)
	})
}

// nameFromPath fills in the name of what is PUT, which the body may repeat but not contradict.
func (c *Call) nameFromPath(name *string) error {
	if *name != "" && *name != c.Path("name") {
		return invalid("name", "is %q, but the URL says %q", clip(*name), clip(c.Path("name")))
	}
	*name = c.Path("name")
	return nil
}

func (j jobs) addInputs(c *Call, inputs *task.Inputs) (task.JobStatus, error) {
	if err := inputs.Validate(); err != nil {
		return task.JobStatus{}, err
	}
	return j.changeStage(c, func(core Coordinator, caller tier.Caller, id, name string) error {
		return core.AddInputs(caller, id, name, inputs)
	})
}

func (j jobs) changeStage(c *Call, apply func(core Coordinator, caller tier.Caller, id, name string) error) (task.JobStatus, error) {
	name := c.Path("name")
	return j.change(c, func(core Coordinator, caller tier.Caller, id string) error { return apply(core, caller, id, name) })
}

func (j jobs) change(c *Call, apply func(core Coordinator, caller tier.Caller, id string) error) (task.JobStatus, error) {
	id := c.Path("id")
	return j.do(c, func(core Coordinator, caller tier.Caller) (string, bool, error) {
		return id, false, apply(core, caller, id)
	})
}

// do commits a change, and returns the status of the job that apply names once the call's wait
// has ended. As for a task, a wait that is cut short is no error.
func (j jobs) do(c *Call, apply func(Coordinator, tier.Caller) (id string, created bool, err error)) (task.JobStatus, error) {
	var id string
	var created bool
	job, err := change(c, j.coordinator, func(core Coordinator) (err error) {
		id, created, err = apply(core, c.User.Caller())
		return err
	}, func(core Coordinator) (task.JobStatus, error) { return core.Job(id) })
	if err != nil {
		return job, err
	}
	c.Created(created)
	c.note(slog.String("job", id))
	c.audit(c.success)
	_ = c.awaitJob(j.coordinator, &job)
	return job, nil
}

func (j jobs) get(c *Call, _ *None) (task.JobStatus, error) {
	id := c.Path("id")
	job, err := Read(c, j.coordinator, func(core Coordinator) (task.JobStatus, error) { return core.Job(id) })
	if err == nil {
		err = c.awaitJob(j.coordinator, &job)
	}
	return job, err
}

func (j jobs) list(c *Call, _ *None) (jobPage, error) {
	filter := c.filter()
	return Read(c, j.coordinator, func(core Coordinator) (jobPage, error) {
		list, next, err := core.Jobs(filter)
		return jobPage{list, next}, err
	})
}
