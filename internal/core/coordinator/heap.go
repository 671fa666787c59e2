package coordinator

import "container/heap"

// ranked is an item of a heap. It is told its index, or -1 when it leaves.
type ranked[T any] interface {
	before(T) bool
	placed(index int)
}

// ordered adapts a slice to container/heap.
type ordered[T ranked[T]] []T

func (h *ordered[T]) Len() int           { return len(*h) }
func (h *ordered[T]) Less(i, k int) bool { return (*h)[i].before((*h)[k]) }

func (h *ordered[T]) Swap(i, k int) {
	(*h)[i], (*h)[k] = (*h)[k], (*h)[i]
	(*h)[i].placed(i)
	(*h)[k].placed(k)
}

func (h *ordered[T]) Push(item any) {
	*h = append(*h, item.(T))
	item.(T).placed(len(*h) - 1)
}

func (h *ordered[T]) Pop() any {
	var none T
	last := (*h)[len(*h)-1]
	(*h)[len(*h)-1], *h = none, (*h)[:len(*h)-1]
	last.placed(-1)
	return last
}

func (h *ordered[T]) pop() T { return heap.Pop(h).(T) }
