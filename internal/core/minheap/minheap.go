// Package minheap is container/heap for items that order themselves and know their own index.
package minheap

import "container/heap"

// Item is what a heap holds.
type Item[T any] interface {
	Before(T) bool
	// SetIndex tells the item where it is, or -1 when it leaves.
	SetIndex(int)
}

// Heap has its least item at index 0.
type Heap[T Item[T]] []T

// Add puts an item in.
func (h *Heap[T]) Add(item T) { heap.Push((*adapter[T])(h), item) }

// Remove takes out the item at an index.
func (h *Heap[T]) Remove(index int) T { return heap.Remove((*adapter[T])(h), index).(T) }

// Fix restores the order after that of the item at an index has changed.
func (h *Heap[T]) Fix(index int) { heap.Fix((*adapter[T])(h), index) }

// Init orders items that were appended, or that have all changed.
func (h *Heap[T]) Init() { heap.Init((*adapter[T])(h)) }

type adapter[T Item[T]] []T

func (h *adapter[T]) Len() int           { return len(*h) }
func (h *adapter[T]) Less(i, k int) bool { return (*h)[i].Before((*h)[k]) }

func (h *adapter[T]) Swap(i, k int) {
	(*h)[i], (*h)[k] = (*h)[k], (*h)[i]
	(*h)[i].SetIndex(i)
	(*h)[k].SetIndex(k)
}

func (h *adapter[T]) Push(item any) {
	*h = append(*h, item.(T))
	item.(T).SetIndex(len(*h) - 1)
}

func (h *adapter[T]) Pop() any {
	var none T
	last := (*h)[len(*h)-1]
	(*h)[len(*h)-1], *h = none, (*h)[:len(*h)-1]
	last.SetIndex(-1)
	return last
}
