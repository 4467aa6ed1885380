//go:build go1.25

// Flightrecorder writes what the runtime's flight recorder still holds after a while. By then a task
// and a region are open whose beginnings it has forgotten.
//
//	flightrecorder >FILE
package main

import (
	"context"
	"io"
	"log"
	"os"
	"runtime/trace"
	"time"
)

func main() {
	recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{MinAge: time.Millisecond, MaxBytes: 1})
	if err := recorder.Start(); err != nil {
		log.Fatal(err)
	}
	ctx, task := trace.NewTask(context.Background(), "early")
	region := trace.StartRegion(ctx, "outlasting")
	// Each snapshot ends a generation, however slow the machine is.
	for i := 0; i < 8; i++ {
		time.Sleep(2 * time.Millisecond)
		snapshot(recorder, io.Discard)
	}
	region.End()
	task.End()
	snapshot(recorder, os.Stdout)
}

func snapshot(recorder *trace.FlightRecorder, out io.Writer) {
	if _, err := recorder.WriteTo(out); err != nil {
		log.Fatal(err)
	}
}
