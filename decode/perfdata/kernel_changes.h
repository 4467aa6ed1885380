/* What the kernel did to its own code: the functions that it made (KSYMBOL), such as BPF programs
 * and trampolines, and the instructions that it rewrote (TEXT_POKE). */
#ifndef DECODE_PERFDATA_KERNEL_CHANGES_H
#define DECODE_PERFDATA_KERNEL_CHANGES_H

#include "decode/perfdata/perfdata.h"
#include "decode/recording.h"
#include "image/code_pieces.h"

/* Zeroed memory has no changes. */
struct kernel_changes {
    struct code_pieces functions;
};

/* Whether the body of a KSYMBOL or TEXT_POKE record is whole. */
bool kernel_change_is_whole(const struct perf_record *record);
/* Takes such records in time order. */
void kernel_changes_add(struct kernel_changes *changes, struct recording *recording,
                        const struct perf_record *record, uint64_t time);
/* Maps the functions, with the bytes of those BPF programs that the recording holds, and frees
 * what `changes` holds. */
void kernel_changes_finish(struct kernel_changes *changes, struct recording *recording);

#endif
