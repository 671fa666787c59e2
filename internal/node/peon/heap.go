package peon

import "runtime"

// The first collection of garbage doubles a peon's memory for good, with the collector's own tables.
// Starting a new peon every few hundred tasks is cheaper, so a peon that has made this much garbage
// asks to be retired. Only one that cannot wait for that collects, long before Go would at 4 MiB.
const (
	retireBytes  = 512 << 10
	collectBytes = 768 << 10
)

// heap estimates the garbage, since asking the runtime stops the world. Waiting, pings and output make none.
type heap struct{ garbage, collected int }

func (h *heap) note(bytes int) { h.garbage += bytes }

func (h *heap) spent() bool { return h.garbage > retireBytes }

func (h *heap) settle() {
	if h.garbage-h.collected > collectBytes {
		h.collected = h.garbage
		runtime.GC()
	}
}
