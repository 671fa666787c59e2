// Package console owns what is said over the WebSocket of a command in a task, or of a task's input.
//
// A binary message from the caller is input. One from the daemon is output, after a byte that names
// the stream. A text message is a Control.
package console

import "time"

// The first byte of a message of output.
const (
	Stdout byte = 1
	Stderr byte = 2
)

// MaxMessageBytes bounds a message in either direction.
const MaxMessageBytes = 1 << 20

// Beat is how often the daemon sends an empty Control. A write is how it learns that a caller whose
// input it is not reading has gone.
const Beat = 2 * time.Second

// Control is a text message.
type Control struct {
	// The caller sends EOF after its last input, and Rows and Cols when its terminal changes.
	EOF  bool   `json:"eof,omitempty"`
	Rows uint16 `json:"rows,omitempty"`
	Cols uint16 `json:"cols,omitempty"`

	// The daemon's last has Done, with Error, Signal or else ExitCode.
	Done     bool   `json:"done,omitempty"`
	ExitCode int    `json:"exit_code,omitempty"`
	Signal   int    `json:"signal,omitempty"`
	Error    string `json:"error,omitempty"`
}
