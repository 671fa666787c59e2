// Package chaos owns the suite that harms real daemons while they work. Run it with `make chaos`, as
// root: each daemon gets a network namespace, and nftables cuts them off from one another.
package chaos
