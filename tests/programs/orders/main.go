// Handles orders under pprof labels, and writes Go's own goroutine and allocation profiles of that.
// The second is written only if there is an argument.
package main

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
)

type order struct {
	next  *order
	items [5]int64
}

type group struct{ done sync.WaitGroup }

// Go is what WaitGroup and errgroup have, for releases that lack the first.
//
//go:noinline
func (g *group) Go(work func()) {
	g.done.Add(1)
	go func() {
		defer g.done.Done()
		work()
	}()
}

var (
	orders  *order
	buffer  []byte
	queue   []*order
	boxed   interface{}
	text    string
	parked  sync.WaitGroup
	release = make(chan struct{})
)

//go:noinline
func place() {
	orders = &order{next: orders} // one order
}

//go:noinline
func fill(count int) {
	for i := 0; i < count; i++ {
		place()
	}
	buffer = make([]byte, 4096) // a fixed buffer
}

//go:noinline
func vary(name string) {
	for i := 0; i < 100; i++ {
		queue = append(queue, orders) // a growing queue
		boxed = *orders               // a boxed order
		text = name + text[:0] + name // a joined string
	}
}

//go:noinline
func park() {
	parked.Done()
	<-release
}

func inherits() { park() }
func overrides() {
	pprof.Do(labelled("route", "/put"), pprof.Labels("user", "7"), func(context.Context) { park() })
}
func isCleared()  { pprof.SetGoroutineLabels(context.Background()); park() }
func hasOddText() { pprof.SetGoroutineLabels(labelled("a=b", "\x1b[31m;\u00e9", "empty", "")); park() }
func isLong()     { pprof.SetGoroutineLabels(labelled("long", strings.Repeat("x", 300))); park() }

func hasMany() {
	var pairs []string
	for i := 10; i < 40; i++ {
		pairs = append(pairs, "many"+strconv.Itoa(i), "yes")
	}
	pprof.SetGoroutineLabels(labelled(pairs...))
	park()
}

func labelled(pairs ...string) context.Context {
	return pprof.WithLabels(context.Background(), pprof.Labels(pairs...))
}

func write(profile string, debug int) {
	file, err := os.Create(profile + ".profile")
	if err == nil {
		err = pprof.Lookup(profile).WriteTo(file, debug)
	}
	if err != nil {
		panic(err)
	}
}

func main() {
	if len(os.Args) > 1 {
		runtime.MemProfileRate = 1
	}
	var workers group
	pprof.Do(context.Background(), pprof.Labels("route", "/put"), func(context.Context) {
		fill(300)
		for _, work := range []func(){inherits, overrides, isCleared, hasOddText, isLong, hasMany} {
			parked.Add(1)
			workers.Go(work)
		}
	})
	pprof.Do(context.Background(), pprof.Labels("route", "/get"), func(context.Context) { fill(20) })
	fill(1)
	vary("a name that is too long for the stack")
	parked.Wait()
	write("goroutine", 1)
	close(release)
	workers.done.Wait()
	if len(os.Args) > 1 {
		runtime.GC()
		write("allocs", 0)
	}
}
