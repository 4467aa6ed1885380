// Prints what it knows of itself, and the real ids of goroutines that all wait at one place.
//
//	selves          once
//	selves child    and again in a child
//	selves exec     and again after an exec of itself
//	selves -trace FILE once
//	selves wait     and then waits for its input to end
//	selves spin     and then yields for ever, as a goroutine whose id it prints
package main

import (
	"hash/crc32"
	"os"
	"runtime"
	"runtime/trace"
	"strconv"
	"strings"
	"syscall"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func say(words ...string) {
	_, err := os.Stdout.WriteString(strings.Join(words, " ") + "\n")
	check(err)
}

// The size and the checksum of the start of the file that the program takes for its own.
func describeSelf(path string) {
	file, err := os.Open("/proc/self/exe")
	check(err)
	status, err := file.Stat()
	check(err)
	head := make([]byte, 4096)
	_, err = file.Read(head)
	check(err)
	say("self", os.Args[0], path, strconv.FormatInt(status.Size(), 10),
		strconv.FormatUint(uint64(crc32.ChecksumIEEE(head)), 16))
}

func ownID() string {
	stack := make([]byte, 64)
	return strings.Fields(string(stack[:runtime.Stack(stack, false)]))[1]
}

// The first thread has work only while it is locked to the main goroutine, so spin stays on it.
func init() {
	if os.Args[len(os.Args)-1] == "spin" {
		runtime.LockOSThread()
	}
}

func spin() {
	say("spinning", ownID())
	for {
		runtime.Gosched()
	}
}

func worker(jobs chan int, ids chan string) {
	for range jobs {
	}
	ids <- ownID()
}

func main() {
	path, err := os.Executable()
	check(err)
	describeSelf(path)
	if len(os.Args) > 2 && os.Args[1] == "-trace" {
		file, err := os.Create(os.Args[2])
		check(err)
		check(trace.Start(file))
		defer trace.Stop()
	}
	const workers = 4
	jobs, ids := make(chan int), make(chan string)
	for i := 0; i < workers; i++ {
		go worker(jobs, ids)
	}
	for i := 0; i < 20; i++ {
		jobs <- i
	}
	close(jobs)
	for i := 0; i < workers; i++ {
		say("worker", <-ids)
	}
	switch os.Args[len(os.Args)-1] {
	case "child":
		child, err := os.StartProcess(path, os.Args[:1], &os.ProcAttr{Files: []*os.File{nil, os.Stdout, os.Stderr}})
		check(err)
		_, err = child.Wait()
		check(err)
	case "exec":
		check(syscall.Exec(path, os.Args[:1], os.Environ()))
	case "spin":
		spin()
	case "wait":
		_, _ = os.Stdin.Read(make([]byte, 1))
	}
}
