/* Gives a recording's processes the code that their JIT compilers made, from perf maps and
 * jitdumps. */
#ifndef DECODE_PERFDATA_JIT_CODE_H
#define DECODE_PERFDATA_JIT_CODE_H

#include "decode/recording.h"

struct jit_code *jit_code_new(void);
/* Takes NULL. */
void jit_code_free(struct jit_code *jit);

/* Tell it of each mapping and each new process, in time order. `path` must outlive `jit`. */
void jit_code_note_mapping(struct jit_code *jit, int32_t pid, const char *path, uint64_t time);
void jit_code_note_fork(struct jit_code *jit, int32_t pid, int32_t parent_pid, uint64_t time);

/* Finds and reads the files, once the recording is indexed and before its processes are sealed. */
void jit_code_load(struct jit_code *jit, struct recording *recording,
                   const struct input_options *options, struct warnings *warnings);

/* Gives `add` each file that the recording does not hold itself, under its name in a pack. Returns
 * how many there are. */
size_t jit_code_list_for_pack(const struct jit_code *jit,
                              void (*add)(void *context, const char *name, struct cursor bytes),
                              void *context);

#endif
