// Gotriggers has code with many copies and many returns.
//
//	gotriggers N MILLISECONDS
//
// Among many quick calls of route, one leaves by return N after that long. If N is below 6, it also
// reaches copy N of the inlined line.
package main

import (
	"os"
	"strconv"
	"sync"
	"time"
)

var counter int

func check(isRare bool) {
	if isRare {
		counter += 3 // inlined line
	}
}

type Server struct{ name string }

//go:noinline
func (s *Server) route(n int, pause time.Duration) string {
	time.Sleep(pause)
	isRare := pause != 0
	switch n {
	case 0:
		check(isRare)
		return os.Getenv("A")
	case 1:
		check(isRare)
		return os.Getenv("B") + s.name
	case 2:
		check(isRare)
		return os.TempDir()
	case 3:
		check(isRare)
		return time.Now().String()
	case 4:
		check(isRare)
		return strconv.Quote(s.name)
	case 5:
		check(isRare)
		return strconv.Itoa(n)
	}
	return ""
}

//go:noinline
func Sum[T int | float64](a, b T) T {
	return a + b
}

func main() {
	n, _ := strconv.Atoi(os.Args[1])
	pause, _ := strconv.Atoi(os.Args[2])
	server := &Server{"name"}
	var done sync.WaitGroup
	for i := 0; i < 70; i++ {
		done.Add(1)
		go func(i int) {
			defer done.Done()
			server.route(i%7, 0)
		}(i)
	}
	server.route(n, time.Duration(pause)*time.Millisecond)
	done.Wait()
	if n == 7 {
		counter = Sum(n, 1)
	}
	if n == 8 {
		counter = int(Sum(float64(n), 1)) // plain line
	}
}
