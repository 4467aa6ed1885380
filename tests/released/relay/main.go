// Relay passes a number along three goroutines that wait at one place, so only marks tell them
// apart. The patches in ../0.1.0 apply to a build of exactly this text.
package main

func pass(from <-chan int, to chan<- int) {
	for n := range from {
		to <- n + 1
	}
}

func main() {
	first := make(chan int)
	last := first
	for i := 0; i < 3; i++ {
		next := make(chan int)
		go pass(last, next)
		last = next
	}
	for i := 0; i < 5; i++ {
		first <- i
		<-last
	}
}
