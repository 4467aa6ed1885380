/* The processes and threads of a recording, and the code that each had. It answers the questions of
 * decode/recording.h. Tell it what happened in time order, then seal it. */
#ifndef DECODE_PROCESSES_H
#define DECODE_PROCESSES_H

#include "image/address_space.h"

/* The pid of the kernel's mappings, which every process shares. */
enum {
    PID_SHARED = -1
};

struct processes *processes_new(void);
/* Takes NULL. */
void processes_free(struct processes *processes);

/* Code that the user has placed, which hides any other at its addresses. Place it all, then call
 * processes_seal_placed; recording_space answers with it from then on. */
void processes_place_image(struct processes *processes, const struct image *image, uint64_t bias);
void processes_seal_placed(struct processes *processes);
/* Code that every process shares, such as a snapshot's memory: the image's segments, each at its
 * link address plus `bias`. It takes over the image. Of two that overlap, the later holds. */
void processes_adopt_image(struct processes *processes, struct image *image, uint64_t bias);

/* Takes over an image that spaces refer to. */
void processes_keep_image(struct processes *processes, struct image *image);
/* The space that a process had at `time`, to add to. */
struct address_space *processes_space(struct processes *processes, int32_t pid, uint64_t time);

void processes_map(struct processes *processes, int32_t pid, struct code_file *file, uint64_t start,
                   uint64_t size, uint64_t offset, uint64_t time);
/* The process drops all its mappings. */
void processes_exec(struct processes *processes, int32_t pid, uint64_t time);
/* A new thread, which takes its parent's name; if `pid` is `tid`, a new process too. */
void processes_fork(struct processes *processes, int32_t pid, int32_t tid, int32_t parent_pid,
                    int32_t parent_tid, uint64_t time);
/* Notes that a thread belongs to a process. `name`, unless NULL, must outlive `processes`. */
void processes_note_thread(struct processes *processes, int32_t pid, int32_t tid, const char *name);
void processes_seal(struct processes *processes);

/* Those that it has taken over. */
struct image *const *processes_images(const struct processes *processes, size_t *count);
size_t processes_count(const struct processes *processes);
size_t processes_thread_count(const struct processes *processes);

#endif
