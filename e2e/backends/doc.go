// Package backends tests the runners and providers against real cluster managers, which it starts
// in namespaces of its own. It needs root, the build tag backends, and scripts/backends/install.sh.
package backends
