// Switching goes through most of the scheduler's functions. It imports next to nothing, so that a
// build with its own runtime is quick.
package main

import (
	"runtime"
	"sync"
	"syscall"
)

var (
	done    sync.WaitGroup
	lock    sync.Mutex
	garbage []byte
)

func produce(numbers chan<- int) {
	for i := 0; i < 60; i++ {
		numbers <- i
	}
	close(numbers)
	done.Done()
}

func consume(numbers <-chan int) {
	for range numbers {
		garbage = make([]byte, 200000)
	}
	done.Done()
}

func contend() {
	for i := 0; i < 20; i++ {
		lock.Lock()
		runtime.Gosched()
		lock.Unlock()
	}
	done.Done()
}

func nap() {
	syscall.Nanosleep(&syscall.Timespec{Nsec: 30e6}, nil)
	done.Done()
}

//go:noinline
func grow(index int) {
	var bytes [100000]byte
	bytes[index] = 1
	done.Add(-int(bytes[1]))
}

func main() {
	numbers := make(chan int)
	done.Add(6)
	go produce(numbers)
	go consume(numbers)
	go contend()
	go contend()
	go nap()
	go grow(1)
	done.Wait()
}
