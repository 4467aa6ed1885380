package main

import (
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// spin makes no calls, so only a signal can preempt it.
//
//go:noinline
func spin(stop *int32) {
	for value := uint32(1); atomic.LoadInt32(stop) == 0; {
		// Slow instructions with no branch among them keep the trace of a time slice small.
		value = divide(divide(divide(divide(value))))
		value = divide(divide(divide(divide(value))))
		value = divide(divide(divide(divide(value))))
		value = divide(divide(divide(divide(value))))
		if value == 0 {
			panic("the quotient is never zero")
		}
	}
}

func divide(value uint32) uint32 {
	return uint32(4e9 / (float64(value) + 3) / (float64(value&7) + 1) / (float64(value&3) + 1))
}

// spinCalling can also be preempted in a function's prologue.
//
//go:noinline
func spinCalling(stop *int32) {
	for atomic.LoadInt32(stop) == 0 {
		descend(2, func() {})
	}
}

func pauseKeepingP() {
	pause := syscall.NsecToTimespec(150e3)
	syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&pause)), 0, 0)
}

// preempt interrupts three busy loops on two Ps. Time slices alone would give few switches, so it
// also stops the world often.
func preempt(rounds int) int {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var stop int32
	loops := []func(*int32){spin, spin, spinCalling, func(stop *int32) {
		var statistics runtime.MemStats
		for i := 0; i < rounds; i++ {
			pauseKeepingP()
			runtime.ReadMemStats(&statistics)
			if i%100 == 50 {
				runtime.Gosched() // until a time slice ends
			}
		}
		atomic.StoreInt32(stop, 1)
	}}
	return together(len(loops), func(index int) int {
		loops[index](&stop)
		return rounds
	})
}

type tree struct {
	left, right *tree
	payload     [200]byte
}

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{left: grow(depth - 1), right: grow(depth - 1)}
}

func (t *tree) size() int {
	if t == nil {
		return 0
	}
	return 1 + t.left.size() + t.right.size()
}

func gc(rounds int) int {
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	return together(3, func(int) (nodes int) {
		for i := 0; i < rounds; i++ {
			kept := grow(6)
			runtime.Gosched()
			nodes += kept.size()
		}
		runtime.GC()
		return nodes
	})
}
