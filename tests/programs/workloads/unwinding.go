package main

import "runtime"

// descend calls bottom under depth frames of its own.
//
//go:noinline
func descend(depth int, bottom func()) int {
	var padding [16]int // so that stacks must grow
	if depth == 0 {
		bottom()
		return 0
	}
	padding[depth%len(padding)] = 1
	return descend(depth-1, bottom) + padding[depth%len(padding)]
}

// recursion yields at a different depth each time.
func recursion(rounds int) int {
	return together(4, func(index int) (sum int) {
		for i := 0; i < rounds; i++ {
			sum += descend(20+(index*53+i*29)%200, runtime.Gosched)
			runtime.Gosched()
		}
		return sum
	})
}

//go:noinline
func survive(depth int, failure func()) (recovered int) {
	defer func() {
		if recover() != nil {
			recovered = 1
		}
	}()
	descend(depth, failure)
	return 0
}

func surviveOften(rounds int, failure func()) int {
	return together(3, func(index int) (recovered int) {
		for i := 0; i < rounds; i++ {
			recovered += survive(1+(index+i)%5, failure)
			runtime.Gosched()
		}
		return recovered
	})
}

func yieldAndPanic() {
	runtime.Gosched()
	panic("on purpose")
}

func panics(rounds int) int {
	return surviveOften(rounds, yieldAndPanic)
}

var nowhere *int

func writeThroughNil() {
	*nowhere = 1
}

func fault(rounds int) int {
	return surviveOften(rounds, writeThroughNil)
}

func leaveEarly(depth int, out chan<- int) {
	defer func() { out <- depth }()
	descend(depth, runtime.Goexit)
}

func goexit(count int) (sum int) {
	depths := make(chan int)
	for i := 0; i < count; i++ {
		go leaveEarly(i%7, depths)
		sum += <-depths
	}
	return sum
}
