package task

import (
	"fmt"
	"slices"
)

// maxAfter bounds the tasks and jobs that one waits for.
const maxAfter = 1000

func checkAfter(own string, ids []string) error {
	if len(ids) > maxAfter {
		return invalid("after", "has %d ids; the limit is %d, so make them one job and name that", len(ids), maxAfter)
	}
	for i, id := range ids {
		field := fmt.Sprintf("after[%d]", i)
		if err := CheckName(field, id); err != nil {
			return err
		}
		if id == own {
			return invalid(field, "makes a cycle: %s after %s", own, own)
		}
	}
	return nil
}

func (s *Stage) checkFollowing() error {
	switch conditional := s.When != "" && s.When != WhenSuccess; {
	case conditional && s.When != WhenFailure && s.When != WhenAlways:
		return invalid("when", "%.140q is not one of success, failure and always", s.When)
	case conditional && len(s.After) == 0:
		return invalid("when", "is about the stages in after, and there are none")
	case s.Eager && (conditional || len(s.AfterEach) > 0):
		return invalid("eager", "cannot be given with when or after_each")
	case len(s.AfterEach) > 0 && s.Gang != nil:
		return invalid("after_each", "cannot be given for a gang, which starts whole; use after")
	case len(s.AfterEach) > 0 && s.Packs():
		return invalid("after_each", "needs a count or partitions, not inputs")
	}
	return nil
}

// checkPairs checks that each stage has as many tasks as those in its AfterEach, which must exist.
func checkPairs(stages []Stage, index map[string]int) error {
	for i := range stages {
		s := &stages[i]
		for _, name := range s.AfterEach {
			switch field, before := fmt.Sprintf("stages[%d].after_each", i), &stages[index[name]]; {
			case before.Packs():
				return invalid(field, "%q packs inputs, so its count is not known; use after", name)
			case before.Size() != s.Size():
				return invalid(field, "%q has a count of %d and %q of %d; they must be the same", s.Name, s.Size(), name, before.Size())
			}
		}
	}
	return nil
}

// follows returns every stage that this one names, and the field that names each.
func (s *Stage) follows(yield func(field, name string) bool) {
	for i, name := range slices.Concat(s.After, s.AfterEach) {
		field := "after"
		if i >= len(s.After) {
			field = "after_each"
		}
		if !yield(field, name) {
			return
		}
	}
}
