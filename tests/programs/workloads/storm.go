package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
)

// storm sends profiling and preemption signals to every other thread, for ever.
func storm() {
	runtime.LockOSThread()
	process, self := os.Getpid(), syscall.Gettid()
	for {
		threads, err := os.ReadDir("/proc/self/task")
		check(err)
		for round := 0; round < 20; round++ {
			signal := []syscall.Signal{syscall.SIGPROF, syscall.SIGURG}[round%2]
			for _, thread := range threads {
				if id, _ := strconv.Atoi(thread.Name()); id != self {
					syscall.Tgkill(process, id, signal) // the thread may have ended
				}
			}
			syscall.Nanosleep(&syscall.Timespec{Nsec: 1000}, nil)
		}
	}
}
