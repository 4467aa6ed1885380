package main

import (
	"os"
	"os/signal"
	"runtime"
	"sync"
	"time"
)

var (
	started  sync.WaitGroup
	messages = make(chan int)
)

func consume() { <-messages; started.Done() }
func produce() { messages <- 1; started.Done() }
func left()    { started.Done() }
func right()   { started.Done() }
func idle()    {}

//go:noinline
func pass(unused func()) { started.Done() }

//go:noinline
func ignore(func()) func() { return right }

// starts has go statements that mislead a reader of their machine code. In each of its rounds,
// consume, produce, pass and two closures start once, left twice and right three times.
func starts(rounds int) int {
	started.Add(10 * rounds)
	// The compiler can put a loop's body after its call of the runtime.
	for i := 0; i < rounds; i++ {
		go func() { <-messages; started.Done() }()
	}
	for i := 0; i < rounds; i++ {
		i := i
		go func() { messages <- i; started.Done() }()
	}
	for i := 0; i < rounds; i++ {
		go consume()
		go produce()
		go pass(idle)
		go ignore(idle)()
	}
	for i := 0; i < 2*rounds; i++ {
		chosen := left
		if i%2 == 0 {
			chosen = right
		}
		go chosen()
		go [...]func(){left, right}[i%2]()
	}
	started.Wait()
	return rounds
}

// handoff leaves os/signal.loop in a system call for some milliseconds. It gives up its only P as it
// enters, and has to make a thread for that.
func handoff(milliseconds int) int {
	runtime.GOMAXPROCS(1)
	for i := 0; i < 6; i++ { // these use up the idle threads
		go func() { runtime.LockOSThread(); select {} }()
	}
	time.Sleep(20 * time.Millisecond)
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	runtime.Gosched()
	time.Sleep(time.Duration(milliseconds) * time.Millisecond)
	return milliseconds
}

//go:noinline
func bigFrame(index int) int {
	var bytes [100000]byte
	bytes[index] = 1
	return int(bytes[index/2])
}

// growth calls bigFrame on one goroutine, whose stack grows in the first call alone.
func growth(calls int) int {
	return together(1, func(int) (sum int) {
		for i := 0; i < calls; i++ {
			sum += bigFrame(i)
		}
		return sum
	})
}
