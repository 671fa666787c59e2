//go:build race

package harness

// raceDetector is whether these tests, and so the programs that they run, are built with -race.
const raceDetector = true
