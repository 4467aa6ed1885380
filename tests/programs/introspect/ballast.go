//go:build ballast

package main

// ballast takes more addresses than an arm64 branch can cross.
var ballast [200 << 20]byte

func init() {
	ballast[0] = 1
}
