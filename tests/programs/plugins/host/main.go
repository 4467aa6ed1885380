// Host runs goroutines of its own beside those of the plugin that it is given.
package main

import (
	"os"
	"plugin"
)

func echo(requests, replies chan int) {
	for request := range requests {
		replies <- request
	}
}

func main() {
	guest, err := plugin.Open(os.Args[1])
	if err != nil {
		panic(err)
	}
	symbol, err := guest.Lookup("Ask")
	if err != nil {
		panic(err)
	}
	requests, replies := make(chan int), make(chan int)
	go echo(requests, replies)
	for round := 0; round < 20; round++ {
		symbol.(func(chan int))(requests)
		<-replies
	}
}
