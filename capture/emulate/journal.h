/* The recorder's side of the journal (journal_format.h): made before the run, indexed after it. */
#ifndef CAPTURE_EMULATE_JOURNAL_H
#define CAPTURE_EMULATE_JOURNAL_H

#include "base/vector.h"
#include "capture/emulate/block.h"

/* Words of one chunk. */
struct log_part {
    const uint32_t *start, *end;
};

/* A thread has a new log after an exec. */
struct journal_thread {
    const struct note_start *start; /* NULL if it logged nothing */
    VECTOR(struct log_part) parts;
    uint32_t process;   /* the number of the first log of the program that it runs in */
    uint64_t last_time; /* of its last entry */
    uint64_t end_time;  /* when it was gone */
    bool has_exited;    /* by itself, and not with its process */
    bool is_replaced;   /* its id lives on in the log of a new program */
};

struct journal {
    struct journal_header *header;
    size_t size;
    int descriptor;
    char *path; /* by which other processes open it */
    enum machine machine;
    /* The index. Numbers start at 1. */
    VECTOR(struct journal_thread) threads;
    VECTOR(struct block) blocks;
    VECTOR(const struct note_map *) maps;
    uint64_t end_time; /* UINT64_MAX, unless the recording ended before the run did */
};

struct journal *journal_create(enum machine machine, struct error *error);
/* Takes NULL. */
void journal_free(struct journal *journal);

/* Tells the plugin to stop, and indexes what it has logged. */
void journal_close(struct journal *journal);
/* Gives back the memory of a part that has been read. It can still be read again. */
void journal_release(const struct log_part *part);

#endif
