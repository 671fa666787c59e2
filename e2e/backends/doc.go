// Package backends tests the runners and providers with real daemons. With the build tag backends
// it also starts real cluster managers, in namespaces of its own. That needs root, and
// scripts/backends/install.sh.
package backends
