// Package budget owns the bounds in bytes that keep one user's work from stalling a daemon, and the
// measure of a value against them. A count is no bound when one item may be 256 KiB.
package budget

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"
)

// Each of these stops growing once it has reached its budget, so it may pass that by one item.
const (
	// Phase is for the records of one phase of a turn: its calls, or one part of its step.
	Phase = 2 << 20
	// Message is for the orders or reports in one message.
	Message = 2 << 20
	// Page is for one page of a listing.
	Page = 8 << 20
)

// Text is the most that is kept of a message to a user, which may quote any part of a spec.
const Text = 4 << 10

type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// Size returns the length of a value's JSON, and one for what parts it from the next.
func Size(value any) int {
	var size counter
	encoder := json.NewEncoder(&size)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(fmt.Sprintf("a %T cannot be encoded: %v", value, err)) // What is measured is plain data.
	}
	return int(size)
}

// Clip cuts the middle out of a text that is longer than Text. The end often has the cause.
func Clip(text string) string {
	if len(text) <= Text {
		return text
	}
	const gap = " … "
	head, tail := Text/2, len(text)-Text/2+len(gap)
	for head > 0 && !utf8.RuneStart(text[head]) {
		head--
	}
	for tail < len(text) && !utf8.RuneStart(text[tail]) {
		tail++
	}
	return text[:head] + gap + text[tail:]
}
