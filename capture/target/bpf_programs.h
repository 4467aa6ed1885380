/* The BPF programs that the kernel already holds. It reports only those that come and go later. */
#ifndef CAPTURE_TARGET_BPF_PROGRAMS_H
#define CAPTURE_TARGET_BPF_PROGRAMS_H

#include "capture/perfdata/writer.h"

/* Appends the records that loading each would have made: a KSYMBOL for each of its functions, and a
 * BPF_EVENT. They are at time 0, and of the event `id`. Only root can list the programs. */
void bpf_programs_describe(struct buffer *records, uint64_t id);
/* Keeps the machine code of those that are loaded now, in the feature where perf keeps it. */
void bpf_programs_keep_code(struct perf_writer *writer);

#endif
