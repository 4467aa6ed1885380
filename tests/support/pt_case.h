/* A piece of x86 code at 0x1000, with a trace of it that is written as words. */
#ifndef TESTS_SUPPORT_PT_CASE_H
#define TESTS_SUPPORT_PT_CASE_H

#include "base/buffer.h"
#include "decode/decoder.h"

enum {
    PT_CASE_ADDRESS = 0x1000
};

struct pt_case {
    const void *code;
    size_t code_size;
    bool is_timed;
    struct pt_settings settings;
    struct buffer trace;
};

/* Appends packets with libipt's encoder. Numbers are hex. The words: psb psbend ovf pad, pge:IP
 * pgd[:IP] tip:IP fup:IP, tnt:TN..., mode:32|64, tsx:begin|commit|abort, tsc:N tma:FC<<16|CTC mtc:N
 * cyc:N cbr:N; and raw:BYTES, for what libipt cannot write. */
void pt_case_encode(struct pt_case *test, const char *script);
/* Returns the flow as text, which the caller frees: "call 1010 @1 t4101, ..." gives the target, the
 * instruction count and the time. `calls_only` keeps calls and returns, with no time. */
char *pt_case_decode(const struct pt_case *test, bool reference, bool calls_only);

/* The same for any PT recording, with no times. */
char *pt_flow_text(const struct recording *recording, bool reference);

struct pt_case_input {
    struct recording *recording; /* NULL if the trace has no PSB */
    struct warnings warnings;
};

/* Opens the case as raw PT with its code. */
void pt_case_open(const struct pt_case *test, struct pt_case_input *input);
void pt_case_close(struct pt_case_input *input);

/* For watches_new. */
void watch_nothing(void *context, const struct image *image, struct watch_list *list);

/* Makes up a program and runs it. `ran` gets what `calls_only` should give. Returns are compressed
 * unless the seed is a multiple of 3. */
void pt_random_run(unsigned seed, struct buffer *code, struct buffer *script, struct buffer *ran);

#endif
