//go:build go1.23

package main

import (
	"iter"
	"runtime"
)

func init() {
	workloads["pull"] = workload{pull, 150}
	workloads["pull2"] = workload{pull2, 150}
}

func countTo(limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < limit && yield(i); i++ {
		}
	}
}

// pull gives each of two goroutines one coroutine.
func pull(count int) int {
	return together(2, func(int) (sum int) {
		next, stop := iter.Pull(countTo(count))
		defer stop()
		for value, more := next(); more; value, more = next() {
			if sum += value; value%16 == 0 {
				runtime.Gosched()
			}
		}
		return sum
	})
}

// pull2 alternates between two coroutines that control flow cannot tell apart.
func pull2(count int) (sum int) {
	first, stopFirst := iter.Pull(countTo(count))
	defer stopFirst()
	second, stopSecond := iter.Pull(countTo(count))
	defer stopSecond()
	for i := 0; i < count; i++ {
		a, _ := first()
		b, _ := second()
		sum += a * b
	}
	return sum
}
