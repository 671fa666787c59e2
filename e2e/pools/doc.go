// Package pools tests pools end to end: real daemons, whose provider starts real node masters.
package pools
