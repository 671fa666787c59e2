package peon

import "runtime"

// garbageBytes is how much garbage a peon lets lie. Left to itself, Go would let 4 MiB.
const garbageBytes = 96 << 10

// heap collects garbage early. It goes by an estimate, since asking the runtime stops the world.
type heap struct{ garbage int }

// note counts work on about size bytes.
func (h *heap) note(size int) { h.garbage += 3*size + 256 }

func (h *heap) settle() {
	if h.garbage > garbageBytes {
		h.garbage = 0
		runtime.GC()
	}
}
