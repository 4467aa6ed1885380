// Slowcalls gives the flight recorder's triggers something hard to time.
//
//	slowcalls quick|slow|spin|nothing
package main

import (
	"os"
	"runtime"
	"sync"
	"time"
)

// handle has a frame large enough to grow a new goroutine's stack, which enters it twice.
//
//go:noinline
func handle(pause time.Duration) byte {
	var scratch [32 << 10]byte
	wait(scratch[:], pause)
	return scratch[7]
}

//go:noinline
func wait(scratch []byte, pause time.Duration) {
	scratch[7] = 1
	runtime.Gosched()
	time.Sleep(pause)
}

// traffic makes short calls on new goroutines for a while. They overlap and change threads, so
// that pairing by thread, or counting both entries, would mismatch them.
func traffic(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		var done sync.WaitGroup
		for i := 0; i < 4; i++ {
			done.Add(1)
			go func() {
				defer done.Done()
				handle(5 * time.Millisecond)
			}()
		}
		done.Wait()
	}
}

//go:noinline
func spin() {
	for start := time.Now(); time.Since(start) < time.Minute; {
	}
}

func main() {
	switch os.Args[1] {
	case "quick":
		traffic(300 * time.Millisecond)
	case "slow":
		go traffic(time.Minute)
		time.Sleep(20 * time.Millisecond)
		done := make(chan byte)
		go func() { done <- handle(600 * time.Millisecond) }()
		<-done
	case "spin":
		spin()
	}
}
