// Hot has two functions that are too large for Go to inline unless a profile says that they are hot.
// Only one of them is.
package main

import "os"

func often(x int) int {
	x = x*3 + x>>1 + x>>2 + x>>3 + x>>4 + x>>5 + x>>6 + x>>7 + x>>8 + x>>9
	x = x*5 + x>>1 + x>>2 + x>>3 + x>>4 + x>>5 + x>>6 + x>>7 + x>>8 + x>>9
	return x*7 + x>>1 + x>>2 + x>>3 + x>>4 + x>>5 + x>>6 + x>>7 + x>>8 + x>>9
}

func seldom(x int) int {
	x = x*9 + x>>1 + x>>2 + x>>3 + x>>4 + x>>5 + x>>6 + x>>7 + x>>8 + x>>9
	x = x*11 + x>>1 + x>>2 + x>>3 + x>>4 + x>>5 + x>>6 + x>>7 + x>>8 + x>>9
	return x*13 + x>>1 + x>>2 + x>>3 + x>>4 + x>>5 + x>>6 + x>>7 + x>>8 + x>>9
}

func main() {
	x := seldom(len(os.Args))
	for i := 0; i < 300000; i++ {
		x = often(x + i)
	}
	if x == 42 {
		os.Exit(1)
	}
}
