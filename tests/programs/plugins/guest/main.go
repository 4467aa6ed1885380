// Guest is built as a plugin, so it blocks and wakes through its own copy of the runtime's code.
package main

import "time"

func nap(done chan int) {
	time.Sleep(40 * time.Millisecond)
	done <- 1
}

// Ask waits for a goroutine of its own, and passes on what that sends.
func Ask(requests chan int) {
	done := make(chan int)
	go nap(done)
	requests <- <-done
}

func main() {}
