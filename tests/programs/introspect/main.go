// Introspect prints what the runtime knows about this program, for comparison with what backtrail
// reads from the file. MAIN is the link address of main.main, in hex.
//
//	introspect lines MAIN      the innermost function and line at many addresses
//	introspect stacks MAIN     the frames of some tracebacks, by the address that holds them
//	introspect ids OFFSET      takes on ids of every length, at that offset in runtime.g
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"sort"
	"strconv"
	"strings"
	"sync"
	"unsafe"
)

var (
	out  = bufio.NewWriter(os.Stdout)
	bias uintptr
)

func printFrame(pc uintptr, function, file string, line int) {
	fmt.Fprintf(out, "%x\t%s\t%s:%d\n", pc-bias, function, file, line)
}

func lines() {
	// The runtime comes first, and this package last.
	first, last := reflect.ValueOf(runtime.GC).Pointer(), reflect.ValueOf(main).Pointer()
	for pc := first; pc < last; pc += 116 {
		function := runtime.FuncForPC(pc)
		if function == nil || strings.Contains(function.Name(), "[") { // it abridges these
			continue
		}
		if file, line := function.FileLine(pc); line > 0 {
			printFrame(pc, function.Name(), file, line)
		}
	}
}

//go:noinline
func traceback() {
	pcs := make([]uintptr, 64)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	var holder uintptr
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if holder == 0 {
			holder = frame.PC
		}
		printFrame(holder, frame.Function, frame.File, frame.Line)
		if frame.Func != nil { // it was not inlined
			holder = 0
		}
	}
}

func inner()  { traceback() }
func middle() { inner() }
func outer()  { middle() }

type value struct{ _ [4]int }

// Visit is reached through a wrapper when an interface holds the value.
//
//go:noinline
func (value) Visit() { outer() }

var visitor interface{ Visit() } = value{}

func stacks() {
	outer()
	visitor.Visit()
	new(sync.Once).Do(outer)
	sort.Search(1, func(int) bool { middle(); return true })
}

func currentG() unsafe.Pointer

func currentID() string {
	text := make([]byte, 64)
	return string(bytes.Fields(text[:runtime.Stack(text, false)])[1])
}

// ids wakes a goroutine under each id, and prints the id that the runtime then reports.
func ids(offset uintptr) {
	runtime.GOMAXPROCS(1)
	wake, parking := make(chan bool), make(chan bool, 1)
	for _, id := range []uint64{
		0xfe, 0xff, 0x100, 0xffff, 0x10000, 0x1000001, 0xffffffff, 0x100000000, 0xab00cd00ef00,
		0x1020304050607, 0x7fffffffffffffff, 0xfedcba9876543210,
	} {
		go func(id uint64) {
			*(*uint64)(unsafe.Add(currentG(), offset)) = id
			parking <- true
			<-wake
			fmt.Fprintln(out, currentID())
			parking <- true
		}(id)
		<-parking
		for woken := false; !woken; runtime.Gosched() {
			select {
			case wake <- true: // only if it is parked
				woken = true
			default:
			}
		}
		<-parking
	}
}

func main() {
	defer out.Flush()
	base := map[string]int{"lines": 16, "stacks": 16, "ids": 10}[os.Args[1]]
	number, err := strconv.ParseUint(os.Args[2], base, 64)
	if err != nil {
		panic(err)
	}
	bias = reflect.ValueOf(main).Pointer() - uintptr(number)
	switch os.Args[1] {
	case "lines":
		lines()
	case "stacks":
		stacks()
	case "ids":
		ids(uintptr(number))
	}
}
