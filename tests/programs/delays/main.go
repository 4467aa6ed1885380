// Delays serves requests through a chain of goroutines, beside one that is busy and holds nothing
// up. Two of the requests meet a planted delay: the third, two goroutines away, in work; the sixth,
// three away, in a system call.
//
//	delays [TRACE_FILE]
package main

import (
	"context"
	"log"
	"os"
	"runtime"
	"runtime/trace"
	"sync/atomic"
	"syscall"
	"time"
)

const delay = 400 * time.Millisecond

type job struct {
	number int
	done   chan struct{}
}

var sink atomic.Int64

//go:noinline
func plantedWork() {
	for start := time.Now(); time.Since(start) < delay; {
		for i := 0; i < 1000; i++ {
			sink.Add(1)
		}
	}
}

//go:noinline
func plantedCall() {
	length := syscall.NsecToTimespec(int64(2 * delay))
	for syscall.Nanosleep(&length, &length) == syscall.EINTR {
	}
}

//go:noinline
func ask(to chan job, number int) {
	done := make(chan struct{})
	to <- job{number, done}
	<-done
}

// answer waits until the asker has blocked, so that every answer is a wake on any schedule.
func answer(done chan struct{}) {
	for {
		select {
		case done <- struct{}{}:
			return
		default:
			runtime.Gosched()
		}
	}
}

func front(jobs, next chan job) {
	for job := range jobs {
		ask(next, job.number)
		answer(job.done)
	}
}

func middle(jobs chan job) {
	for job := range jobs {
		if job.number == 3 {
			plantedWork()
		}
		done := make(chan struct{})
		go back(job.number, done)
		<-done
		answer(job.done)
	}
}

func back(number int, done chan struct{}) {
	if number == 6 {
		plantedCall()
	}
	answer(done)
}

func decoy() {
	for {
		for i := 0; i < 20000; i++ {
			sink.Add(1)
		}
		time.Sleep(time.Millisecond)
	}
}

//go:noinline
func request(jobs chan job, number int) {
	ctx, task := trace.NewTask(context.Background(), "order")
	defer task.End()
	defer trace.StartRegion(ctx, "request").End()
	if number == 8 {
		time.Sleep(delay / 2)
	}
	ask(jobs, number)
}

func main() {
	if len(os.Args) > 1 {
		file, err := os.Create(os.Args[1])
		if err != nil || trace.Start(file) != nil {
			log.Fatal("cannot trace to ", os.Args[1])
		}
		defer trace.Stop()
	}
	first, second := make(chan job), make(chan job)
	go decoy()
	go front(first, second)
	go middle(second)
	for number := 1; number <= 9; number++ {
		request(first, number)
	}
}
