// Clients that wait in one place, so that flow alone cannot tell which of them resumes. It prints
// bounds on the percentiles of request: as its server timed each call, and as its caller did.
package main

import (
	"fmt"
	"os"
	"runtime/trace"
	"slices"
	"sync"
	"time"
)

const clients, rounds = 6, 40

type Conn struct{ bytes int }
type TLSConn struct{ bytes int }

//go:noinline
func (c *Conn) Read() { c.bytes++ }

//go:noinline
func (c *TLSConn) Read() { c.bytes++ }

//go:noinline
func (c *Conn) Close() { c.bytes = 0 }

//go:noinline
func (c *TLSConn) Flush() { c.bytes = 0 }

//go:noinline
func Sum[T int | float64](a, b T) T { return a + b }

//go:noinline
func outer(c *Conn) { middle(c) }

//go:noinline
func middle(c *Conn) { inner(c) }

//go:noinline
func inner(c *Conn) { c.Close() }

//go:noinline
func request(questions chan<- bool, answers <-chan time.Duration) time.Duration {
	questions <- true
	return <-answers
}

func serve(questions <-chan bool, answers chan<- time.Duration, pause time.Duration) {
	for range questions {
		start := time.Now()
		time.Sleep(pause)
		answers <- time.Since(start)
	}
}

func runClients() (served, waited []time.Duration) {
	served, waited = make([]time.Duration, clients*rounds), make([]time.Duration, clients*rounds)
	var group sync.WaitGroup
	for client := 0; client < clients; client++ {
		questions, answers := make(chan bool), make(chan time.Duration)
		go serve(questions, answers, 100*time.Microsecond<<client)
		group.Add(1)
		go func(first int) {
			defer group.Done()
			for i := first; i < first+rounds; i++ {
				start := time.Now()
				served[i] = request(questions, answers)
				waited[i] = time.Since(start)
			}
		}(client * rounds)
	}
	group.Wait()
	return served, waited
}

func main() {
	file, err := os.Create("run.trace")
	if err != nil || trace.Start(file) != nil {
		os.Exit(1)
	}
	plain, secure := &Conn{Sum(1, 2)}, &TLSConn{int(Sum(1.0, 2.0))}
	plain.Read()
	plain.Read()
	secure.Read()
	secure.Flush()
	outer(plain)

	served, waited := runClients()
	trace.Stop()
	slices.Sort(served)
	slices.Sort(waited)
	for name, percent := range map[string]int{"p50": 50, "p90": 90, "p99": 99, "max": 100} {
		rank := (len(served)*percent + 99) / 100
		fmt.Println(name, served[rank-1].Nanoseconds(), waited[rank-1].Nanoseconds())
	}
}
