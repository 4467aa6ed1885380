// Orders is a small shop to trace. Three clerks price orders, and share one ledger. One order is
// much slower than the rest: the timeline shows which, why, and who had to wait for it.
package main

import (
	"fmt"
	"sort"
	"sync"
	"time"
)

type order struct {
	id     int
	prices []int
}

type ledger struct {
	sync.Mutex
	totals []int
}

func takeOrders(orders chan<- order) {
	for id := 1; id <= 24; id++ {
		prices := make([]int, 4+id%5)
		for i := range prices {
			prices[i] = 100 + (id*37+i*91)%900
		}
		orders <- order{id, prices}
	}
	close(orders)
}

func clerk(orders <-chan order, books *ledger, done *sync.WaitGroup) {
	defer done.Done()
	for next := range orders {
		checkStock()
		books.enter(next.id, price(next))
	}
}

// checkStock stands for a call to another service.
func checkStock() {
	time.Sleep(200 * time.Microsecond)
}

// price makes the cheapest item free.
func price(o order) int {
	sort.Ints(o.prices)
	total := 0
	for _, each := range o.prices[1:] {
		total += each
	}
	return total
}

func (books *ledger) enter(id, total int) {
	books.Lock()
	defer books.Unlock()
	books.totals = append(books.totals, total)
	if id == 13 {
		books.audit() // with the lock held, so the other clerks queue up
	}
}

func (books *ledger) audit() {
	for _, total := range books.totals {
		checkStock()
		if fmt.Sprint(total) == "0" {
			panic("an order was free")
		}
	}
}

func main() {
	orders := make(chan order)
	var books ledger
	var done sync.WaitGroup
	go takeOrders(orders)
	for i := 0; i < 3; i++ {
		done.Add(1)
		go clerk(orders, &books, &done)
	}
	done.Wait()

	sum := 0
	for _, total := range books.totals {
		sum += total
	}
	fmt.Printf("%d orders, %d in all\n", len(books.totals), sum)
}
