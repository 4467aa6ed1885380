package main

import "runtime"

func pong(in <-chan int, out chan<- int) {
	for ball := range in {
		out <- ball + 1
	}
}

//go:noinline
func ping(out chan<- int, in <-chan int, rounds int) (ball int) {
	for i := 0; i < rounds; i++ {
		out <- ball
		ball = <-in
	}
	close(out)
	return ball
}

func pingpong(rounds int) int {
	there, back := make(chan int), make(chan int)
	go pong(there, back)
	return ping(there, back, rounds)
}

// pairs plays four games that control flow cannot tell apart.
func pairs(rounds int) int {
	return together(4, func(int) int { return pingpong(rounds) })
}

func generate(out chan<- int, count int) {
	for i := 0; i < count; i++ {
		out <- i
	}
	close(out)
}

func square(in <-chan int, out chan<- int) {
	for value := range in {
		out <- value * value
	}
	close(out)
}

func scramble(in <-chan int, out chan<- int) {
	for value := range in {
		out <- work(value, 20)
	}
	close(out)
}

func pipeline(items int) (sum int) {
	numbers, squares, results := make(chan int), make(chan int), make(chan int)
	go generate(numbers, items)
	go square(numbers, squares)
	go scramble(squares, results)
	for value := range results {
		sum += value
	}
	return sum
}

func poolWorker(jobs <-chan int, results chan<- int) {
	for job := range jobs {
		results <- work(job, 200)
	}
}

func pool(count int) (sum int) {
	jobs, results := make(chan int), make(chan int)
	for i := 0; i < 8; i++ {
		go poolWorker(jobs, results)
	}
	go generate(jobs, count)
	for i := 0; i < count; i++ {
		sum += <-results
	}
	return sum
}

func selects(count int) (sum int) {
	first, second, numbers := make(chan int), make(chan int), make(chan int)
	go generate(first, count)
	go generate(numbers, count)
	go square(numbers, second)
	for first != nil || second != nil {
		select {
		case value, open := <-first:
			if sum += value; !open {
				first = nil
			}
		case value, open := <-second:
			if sum += value; !open {
				second = nil
			}
		}
	}
	return sum
}

func lockedPong(in <-chan int, out chan<- int) {
	runtime.LockOSThread() // never undone, so the thread ends with the goroutine
	pong(in, out)
}

func locked(rounds int) int {
	there, back := make(chan int), make(chan int)
	go lockedPong(there, back)
	return ping(there, back, rounds)
}

// many keeps all its goroutines alive at once.
func many(count int) (sum int) {
	ready, start, results := make(chan int), make(chan int), make(chan int)
	for i := 0; i < count; i++ {
		go func(i int) {
			ready <- i
			<-start
			results <- i
		}(i)
	}
	for i := 0; i < count; i++ {
		<-ready
	}
	close(start)
	for i := 0; i < count; i++ {
		sum += <-results
	}
	return sum
}
