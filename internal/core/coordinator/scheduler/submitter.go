package scheduler

// Submitter implements history.Item.
func (t *Task) Submitter() string { return t.User }
