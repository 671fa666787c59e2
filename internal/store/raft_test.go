package store

import "testing"

func TestFirst(t *testing.T) {
	startGroup(t, 1).expect(map[string]string{"a": "1"})
	startGroup(t, 3).expect(map[string]string{"a": "1"})
}
