// Stepped works on its main thread for ever, for step-pt to follow. It reads the clock through the
// vDSO, recovers from faults, and yields. SIGUSR1 says that it has started.
package main

import (
	"runtime"
	"syscall"
	"time"
)

var (
	nowhere *int
	total   int
	buffer  [2][4096]byte
)

func init() { runtime.LockOSThread() }

//go:noinline
func fault() {
	defer func() { recover() }()
	total += *nowhere
}

//go:noinline
func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}

func main() {
	syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), syscall.SIGUSR1)
	for {
		total += time.Now().Nanosecond()
		fault()
		total += fibonacci(10)
		copy(buffer[0][:total&4095], buffer[1][:])
		runtime.Gosched()
	}
}
