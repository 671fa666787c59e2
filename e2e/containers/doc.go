// Package containers tests tasks in real containers, from a real registry. It needs root, runc,
// docker-registry and a static busybox; see `make test-containers`.
package containers
