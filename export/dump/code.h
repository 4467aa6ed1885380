/* The text of the code that a listing passes through. Code runs again and again, so each piece of
 * text is made once and kept. */
#ifndef EXPORT_DUMP_CODE_H
#define EXPORT_DUMP_CODE_H

#include "base/buffer.h"
#include "decode/recording.h"

/* A process's code at one time. */
struct code_moment {
    const struct address_space *space;
    uint64_t time, epoch;
};

/* Instructions that ran one after another, with no branch taken between them. */
struct straight_run {
    uint64_t start, count;
    uint64_t end;        /* just past the last; 0 if unknown */
    uint64_t target;     /* where the last one led, if it is a direct branch; 0 if unknown */
    bool ends_in_branch; /* false if unknown */
};

/* With `disassembles` false, an instruction's line is only its address. */
struct code_text *code_text_new(enum machine machine, bool disassembles, struct error *error);
void code_text_free(struct code_text *text);

/* Appends a line for each instruction, and sets `run->end`. Returns false, having appended nothing,
 * if the code there does not make such a run. */
bool code_text_run(struct code_text *text, const struct code_moment *moment,
                   struct straight_run *run, struct buffer *out);
/* Appends "main+0x1c", or "libc.so.6+0x2718a" where no symbol says. */
void code_text_place(struct code_text *text, const struct code_moment *moment, uint64_t address,
                     struct buffer *out);

#endif
