// Package inside tests the ways into a task, with real daemons and a real tierctl: exec, input, terminals and cp.
package inside
