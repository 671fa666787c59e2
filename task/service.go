package task

// Service keeps instances of a task running.
type Service struct {
	// Name may be left out where the URL gives it.
	Name string `json:"name,omitempty"`
	Task Spec   `json:"task"`
	// Replicas is 1 if left out.
	Replicas *int    `json:"replicas,omitempty"`
	Health   *Health `json:"health,omitempty"`
}

// Health is a check that the node makes on an instance.
type Health struct {
	// Port is one of the task's named ports.
	Port string `json:"port"`
	// Path is fetched with GET and must give 2xx or 3xx. With none, a TCP connection is enough.
	Path string `json:"path,omitempty"`
	// Grace is how long an instance may be unhealthy, from its start or later, before it is ended (30s).
	Grace Duration `json:"grace,omitempty"`
	// Interval is the time between checks (1s).
	Interval Duration `json:"interval,omitempty"`
}

// ServiceState is how a service stands against its spec.
type ServiceState string

// The states of a service.
const (
	// ServiceReady has every instance healthy and on the current spec.
	ServiceReady ServiceState = "ready"
	// ServiceDegraded has an instance that is missing or unhealthy.
	ServiceDegraded ServiceState = "degraded"
	// ServiceRolling is replacing instances, one at a time.
	ServiceRolling ServiceState = "rolling"
	// ServiceHalted has stopped rolling because the new spec failed.
	ServiceHalted ServiceState = "halted"
	// ServiceStopping has been deleted, and waits for its instances to end.
	ServiceStopping ServiceState = "stopping"
)

// ServiceStatus is a service as its coordinator reports it.
type ServiceStatus struct {
	Name     string       `json:"name"`
	Replicas int          `json:"replicas"`
	State    ServiceState `json:"state"`
	Message  string       `json:"message,omitempty"`
	Owner    string       `json:"owner,omitempty"`
	Team     string       `json:"team,omitempty"`
	// Revision rises when the task or the health check changes.
	Revision  int        `json:"revision"`
	Task      *Spec      `json:"task,omitempty"`
	Health    *Health    `json:"health,omitempty"`
	Instances []Instance `json:"instances"`
	// FailedTask is the instance whose failure halted the roll.
	FailedTask string `json:"failed_task,omitempty"`
}

// Instance is one task of a service. Send requests only to those that are Healthy.
type Instance struct {
	Task      string            `json:"task"`
	Index     int               `json:"index"`
	Revision  int               `json:"revision"`
	State     State             `json:"state"`
	Reason    Reason            `json:"reason,omitempty"`
	Message   string            `json:"message,omitempty"`
	Node      string            `json:"node,omitempty"`
	Healthy   bool              `json:"healthy"`
	Addresses map[string]string `json:"addresses,omitempty"`
	Restarts  int               `json:"restarts,omitempty"`
}
