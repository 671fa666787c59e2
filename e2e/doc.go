// Package e2e holds the tests that run the real programs together. They use internal/harness.
package e2e
