package journal

import "github.com/tasktier/tasktier/tier"

// Shared stores once a value that many records refer to, for as long as any does. Values are told
// apart by their address, and must never change. Only CapableFormat may refer to one.
type Shared[T any] struct {
	j       *Journal
	prefix  string
	byKey   map[string]*sharedValue[T]
	byValue map[*T]*sharedValue[T]
}

type sharedValue[T any] struct {
	key   string
	value *T
	users int
}

// OpenShared loads the values that are stored under a prefix. Each record that refers to one must Restore it.
func OpenShared[T any](j *Journal, boot tier.Boot, prefix string) (*Shared[T], error) {
	s := &Shared[T]{j: j, prefix: prefix, byKey: map[string]*sharedValue[T]{}, byValue: map[*T]*sharedValue[T]{}}
	return s, Each(boot, prefix, func(key string, value *T) { s.enter(key, value) })
}

func (s *Shared[T]) enter(key string, value *T) *sharedValue[T] {
	v := &sharedValue[T]{key: key, value: value}
	s.byKey[key], s.byValue[value] = v, v
	return v
}

// Hold counts one more user of a value, and returns the key to refer to it by. That of nil is empty.
func (s *Shared[T]) Hold(value *T) string {
	if value == nil {
		return ""
	}
	v := s.byValue[value]
	if v == nil {
		v = s.enter(s.j.NewID(), value)
		s.j.Put(s.prefix+v.key, value)
	}
	v.users++
	return v.key
}

// Restore is Hold for a stored key. It returns the value, or nil if there is none.
func (s *Shared[T]) Restore(key string) *T {
	v := s.byKey[key]
	if v == nil {
		return nil
	}
	v.users++
	return v.value
}

// Release undoes Hold, and deletes a value that has lost its last user.
func (s *Shared[T]) Release(key string) {
	v := s.byKey[key]
	if v == nil {
		return
	}
	if v.users--; v.users == 0 {
		delete(s.byKey, key)
		delete(s.byValue, v.value)
		s.j.Delete(s.prefix + key)
	}
}
