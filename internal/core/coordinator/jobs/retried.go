package jobs

import "slices"

// maxRetriesShown bounds a status's RetriedAs. It keeps the latest.
const maxRetriesShown = 100

// linkRetry lets a job show that jb is a retry of it. A later job that has reused its id does not.
func (m *Manager) linkRetry(jb *job) {
	if old := m.jobs[jb.RetryOf]; old != nil && old.Serial < jb.Serial {
		old.retriedAs = append(old.retriedAs, jb.ID)
	}
}

func (m *Manager) unlinkRetry(jb *job) {
	if old := m.jobs[jb.RetryOf]; old != nil {
		old.retriedAs = slices.DeleteFunc(old.retriedAs, func(id string) bool { return id == jb.ID })
	}
}
