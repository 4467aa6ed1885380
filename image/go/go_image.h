/* What a Go binary says of itself, stripped or not. Every query is safe from several threads. */
#ifndef IMAGE_GO_GO_IMAGE_H
#define IMAGE_GO_GO_IMAGE_H

#include "image/source.h"

enum {
    GO_NEWEST_TESTED = 26
};

struct go_function {
    uint64_t start, end; /* with the padding that follows it */
    const char *name;    /* has no .abi0 suffix, so a wrapper and its target can share it */
    bool is_wrapper;
};

struct go_inlined_call {
    const char *name;
    int32_t index; /* tells apart the inlined calls of one function */
};

/* Returns NULL if `image` has no pclntab of Go 1.18 or later. It reads only the image's file,
 * sections and segments. */
struct go_image *go_image_open(const struct image *image);
/* Takes NULL. */
void go_image_close(struct go_image *go);

/* 22 for go1.22.5; 0 if the binary does not say. */
unsigned go_image_version(const struct go_image *go);
/* By address. */
const struct go_function *go_image_functions(const struct go_image *go, size_t *count);
/* The function that holds `address`, or NULL. */
const struct go_function *go_image_function_at(const struct go_image *go, uint64_t address);
/* The function with this name, or NULL. It prefers one that is no wrapper. */
const struct go_function *go_image_function_named(const struct go_image *go, const char *name);
/* As source_frames_at. */
size_t go_image_frames_at(const struct go_image *go, uint64_t address, struct source_frame *frames,
                          size_t capacity);
/* Calls `visit` for each run of instructions of one line, in the files with this base name, or with
 * NULL in all. The table does not say which runs begin a statement. */
void go_image_each_line(const struct go_image *go, const char *base_name,
                        void (*visit)(void *context, struct source_frame position,
                                      uint64_t address),
                        void *context);
/* The inlined calls that hold `address`, innermost first. */
size_t go_image_inlined_at(const struct go_image *go, uint64_t address,
                           struct go_inlined_call *calls, size_t capacity);
/* Whether `function` has inlined one whose name is wanted. */
bool go_image_inlines(const struct go_image *go, const struct go_function *function,
                      bool (*is_wanted)(void *context, const char *name), void *context);
/* Gives how far the stack pointer is below its value at the function's entry, just before the
 * instruction at `address` runs: 0 where the function has no frame. */
bool go_image_frame_size_at(const struct go_image *go, uint64_t address, uint64_t *size);
/* Where code that a signal preempts at `address` goes on. Some sequences start again. */
uint64_t go_image_restart_address(const struct go_image *go, uint64_t address);
/* Whether it names the scheduler's functions that following goroutines needs. Takes NULL. */
bool go_image_has_scheduler(const struct go_image *go);
/* Finds the offset of a field of runtime.g, such as "goid", in the binary's own type data. */
bool go_image_g_field(const struct go_image *go, const char *field, uint64_t *offset);
/* The same, for a field that must be an aligned 64-bit word. */
bool go_image_g_word(const struct go_image *go, const char *field, uint64_t *offset);
/* The name and the size of the type whose descriptor is at `address`. */
bool go_image_type_at(const struct go_image *go, uint64_t address, struct cursor *name,
                      uint64_t *size);

#endif
