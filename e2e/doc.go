// Package e2e holds the tests that run the real programs together. They use internal/testkit/harness.
package e2e
