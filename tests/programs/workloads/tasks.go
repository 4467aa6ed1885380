package main

import (
	"context"
	"runtime/trace"
	"strconv"
)

func lookUp(ctx context.Context, key int, out chan<- int) {
	defer trace.StartRegion(ctx, "lookup").End()
	out <- work(key, 300)
}

//go:noinline
func handle(id int) (result int) {
	ctx, task := trace.NewTask(context.Background(), "request")
	defer task.End()
	trace.Log(ctx, "id", strconv.Itoa(id))
	found := make(chan int)
	go lookUp(ctx, id, found)
	trace.WithRegion(ctx, "render", func() {
		trace.WithRegion(ctx, "wait", func() { result = <-found })
		result = work(result, 100)
	})
	return result
}

// tasks annotates requests for the runtime's tracer. Each has three regions and one log.
func tasks(requests int) int {
	return together(2, func(index int) (sum int) {
		for i := 0; i < requests; i++ {
			sum += handle(index*requests + i)
		}
		return sum
	})
}
