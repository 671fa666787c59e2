// Package examples owns the tests of the programs and task files in the directories below it.
package examples
