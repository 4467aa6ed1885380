package main

import (
	"runtime"
	"sync"
	"syscall"
	"time"
)

func mutex(rounds int) (count int) {
	var lock sync.Mutex
	together(6, func(int) int {
		for i := 0; i < rounds; i++ {
			lock.Lock()
			count++
			runtime.Gosched() // with the lock held, so that it is contended on any number of cores
			lock.Unlock()
			runtime.Gosched()
		}
		return 0
	})
	return count
}

// cond has three goroutines take turns.
func cond(rounds int) (turn int) {
	changed := sync.NewCond(new(sync.Mutex))
	together(3, func(index int) int {
		for i := 0; i < rounds; i++ {
			changed.L.Lock()
			for turn%3 != index {
				changed.Wait()
			}
			turn++
			changed.L.Unlock()
			changed.Broadcast()
		}
		return 0
	})
	return turn
}

func sleepers(rounds int) int {
	return together(8, func(index int) (naps int) {
		for ; naps < rounds; naps++ {
			time.Sleep(time.Duration(200+70*index) * time.Microsecond)
		}
		return naps
	})
}

func readBytes(descriptor, count int, out chan<- int) {
	var data [1]byte
	for count > 0 {
		if _, err := syscall.Read(descriptor, data[:]); err != syscall.EINTR {
			check(err)
			out <- int(data[0])
			count--
		}
	}
}

// syscalls blocks readers in the kernel, on pipes that the poller does not know, for long enough
// that the runtime takes their Ps away.
func syscalls(rounds int) (sum int) {
	var pipes [3][2]int
	received := make(chan int)
	for i := range pipes {
		check(syscall.Pipe(pipes[i][:]))
		go readBytes(pipes[i][0], rounds, received)
	}
	for round := 0; round < rounds; round++ {
		time.Sleep(2 * time.Millisecond)
		for _, pipe := range pipes {
			_, err := syscall.Write(pipe[1], []byte{byte(round)})
			check(err)
		}
		for range pipes {
			sum += <-received
		}
	}
	return sum
}
