/* Go's tracer leaves out the frames by which a goroutine parks, wakes another or enters the kernel,
 * so that `go tool trace` can group events by the call that the program made. */
#ifndef EXPORT_GOTRACE_TRIM_H
#define EXPORT_GOTRACE_TRIM_H

#include "image/source.h"

/* How many of the innermost frames it would leave out. One always stays. */
size_t go_trace_frames_to_trim(const struct source_frame *frames, size_t count);

#endif
