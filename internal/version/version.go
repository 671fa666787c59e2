// Package version owns the name of this build.
package version

// Version is set by the Makefile, from git.
var Version = "0.1.0-dev"
