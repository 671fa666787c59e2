package jobs

// Submitter implements history.Item.
func (jb *job) Submitter() string { return jb.Owner }
