//go:build cgo

// Cgocalls crosses between Go and C, and prints a result that depends only on its arguments.
//
//	cgocalls [calls | callbacks | thread | all] [ROUNDS]
package main

// #cgo LDFLAGS: -pthread
// #include "native.h"
import "C"

import (
	"fmt"
	"os"
	"strconv"
)

var questions, answers = make(chan int), make(chan int)

func answer() {
	for question := range questions {
		answers <- question + 1
	}
}

// askGo blocks, so that the goroutine is switched out with C frames on its stack.
//
//export askGo
func askGo(value C.int) C.int {
	questions <- int(value)
	return C.int(<-answers)
}

func calls(rounds int) (sum int) {
	for i := 0; i < rounds; i++ {
		sum += int(C.sum_of_squares(C.int(i % 20)))
		if i%10 == 0 {
			C.nap() // long enough to lose the P
		}
	}
	return sum
}

func callbacks(rounds int) int {
	return int(C.call_back(C.int(rounds)))
}

func thread(rounds int) int {
	return int(C.call_back_from_thread(C.int(rounds)))
}

func all(rounds int) int {
	return calls(rounds) + callbacks(rounds) + thread(rounds)
}

func main() {
	modes := map[string]func(int) int{
		"calls": calls, "callbacks": callbacks, "thread": thread, "all": all,
	}
	mode, rounds := "all", 100
	if len(os.Args) > 1 {
		mode = os.Args[1]
	}
	if len(os.Args) > 2 {
		rounds, _ = strconv.Atoi(os.Args[2])
	}
	if modes[mode] == nil || rounds < 1 || len(os.Args) > 3 {
		fmt.Fprintln(os.Stderr, "usage: cgocalls [calls | callbacks | thread | all] [ROUNDS]")
		os.Exit(2)
	}
	go answer()
	fmt.Println(mode, modes[mode](rounds))
}
