// Workloads runs one pattern of goroutine scheduling, and prints a result that depends only on the
// pattern and its scale.
//
//	workloads [-trace FILE] [-cpuprofile FILE] [-storm] [-until FILE] NAME [SCALE]
//	workloads list
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"runtime/pprof"
	"runtime/trace"
	"sort"
	"strconv"
	"sync"
)

type workload struct {
	run   func(scale int) int
	scale int // the default: rounds, or for "many", goroutines
}

var workloads = map[string]workload{
	"cond":      {cond, 150},
	"fault":     {fault, 100},
	"gc":        {gc, 60},
	"goexit":    {goexit, 200},
	"growth":    {growth, 9},
	"handoff":   {handoff, 300},
	"locked":    {locked, 150},
	"many":      {many, 500},
	"mutex":     {mutex, 60},
	"pairs":     {pairs, 150},
	"panic":     {panics, 100},
	"pingpong":  {pingpong, 500},
	"pipeline":  {pipeline, 250},
	"pool":      {pool, 500},
	"preempt":   {preempt, 200},
	"recursion": {recursion, 40},
	"select":    {selects, 200},
	"sleepers":  {sleepers, 40},
	"starts":    {starts, 4},
	"syscall":   {syscalls, 40},
	"tasks":     {tasks, 50},
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// together runs count goroutines, and adds up their results.
func together(count int, body func(index int) int) int {
	results := make([]int, count)
	var done sync.WaitGroup
	done.Add(count)
	for i := range results {
		go func(i int) {
			defer done.Done()
			results[i] = body(i)
		}(i)
	}
	done.Wait()
	sum := 0
	for _, result := range results {
		sum += result
	}
	return sum
}

// work spends time in proportion to steps, with no call that could yield.
//
//go:noinline
func work(seed, steps int) int {
	for i := 0; i < steps; i++ {
		seed = (seed*31 + i) & 0xffff
	}
	return seed
}

func list() {
	var names []string
	for name := range workloads {
		names = append(names, name)
	}
	sort.Strings(names)
	for _, name := range names {
		fmt.Println(name)
	}
}

// recordTo starts a recorder if path is set, and returns what ends it.
func recordTo(path string, start func(io.Writer) error, stop func()) func() {
	if path == "" {
		return func() {}
	}
	file, err := os.Create(path)
	check(err)
	check(start(file))
	return func() {
		stop()
		check(file.Close())
	}
}

func usage() {
	fmt.Fprintln(os.Stderr, "usage: workloads [-trace FILE] [-cpuprofile FILE] [-storm] [-until FILE] NAME [SCALE]\n"+
		"       workloads list")
	os.Exit(2)
}

// operands parses the flags, wherever they stand, and returns the rest.
func operands() (words []string) {
	flag.Usage = usage
	for flag.Parse(); flag.NArg() > 0; check(flag.CommandLine.Parse(flag.Args()[1:])) {
		words = append(words, flag.Arg(0))
	}
	return words
}

func main() {
	tracePath := flag.String("trace", "", "")
	profilePath := flag.String("cpuprofile", "", "")
	stormy := flag.Bool("storm", false, "")
	until := flag.String("until", "", "")
	words := operands()
	if len(words) == 0 || len(words) > 2 {
		usage()
	}
	if words[0] == "list" {
		list()
		return
	}
	chosen, known := workloads[words[0]]
	if len(words) == 2 {
		chosen.scale, _ = strconv.Atoi(words[1])
	}
	if !known || chosen.scale < 1 {
		usage()
	}
	defer recordTo(*profilePath, pprof.StartCPUProfile, pprof.StopCPUProfile)()
	defer recordTo(*tracePath, trace.Start, trace.Stop)()
	if *stormy {
		go storm()
	}
	result := chosen.run(chosen.scale)
	fmt.Println(words[0], result)
	// With -until, the workload is repeated until that file exists, and must give the same result.
	for *until != "" {
		if again := chosen.run(chosen.scale); again != result {
			panic(fmt.Sprint("the result changed to ", again))
		}
		if _, err := os.Stat(*until); err == nil {
			break
		}
	}
}
