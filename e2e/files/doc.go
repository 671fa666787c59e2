// Package files tests files, set-ups, outputs and archived logs on real daemons. The tests with faults, a
// real S3 server and hosts that share no disk have the build tag files; see mk/files.mk.
package files
