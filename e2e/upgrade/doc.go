// Package upgrade holds the tests that this checkout keeps the promises of the latest release. Those
// that need the release's programs have the build tag upgrade: run make test-upgrade.
package upgrade
