/* Hand-made flow, run through the whole of reconstruction in a decoder's place. A test that uses
 * it defines protocol_of, which the linker then prefers, to give scripted_protocol. */
#ifndef TESTS_SUPPORT_SCRIPTED_FLOW_H
#define TESTS_SUPPORT_SCRIPTED_FLOW_H

#include "decode/decoder.h"
#include "tests/support/made_up.h"
#include "tests/support/slices.h"

extern const struct protocol scripted_protocol;

/* Functions are the letters a to z, each with 256 addresses from its entry. */
struct script {
    VECTOR(struct flow_event) events; /* each span runs from FLOW_THREAD to FLOW_END */
    uint64_t time, instructions;
    struct made_up file;
    struct image *image;
    const struct recording *recording;
    struct functions *functions;
    struct store *store; /* with no call folded */
    struct slices slices;
    uint32_t ids[26];
};

#define SCRIPT_KERNEL (UINT64_C(1) << 63)

static inline uint64_t script_address(char function, unsigned offset)
{
    return (uint64_t)function << 8 | offset;
}

void script_begin(struct script *script);
void script_free(struct script *script);

/* Adds an event at the present time. Unless they are set, its addresses give its functions, and
 * FLOW_TO_ENTRY. An address outside every letter has no symbol. */
void script_add(struct script *script, struct flow_event event);
/* Ends the span, if there is one, and begins another. */
void script_begin_span(struct script *script, int32_t tid);
uint32_t script_name(struct script *script, const char *name);

/* Fills `store` and `slices`. Then it builds again with calls folded, and asks both stores several
 * questions. Returns NULL
 * if the frames nest and all answers agree; or else why not, which the caller frees. */
char *script_run(struct script *script);

#endif
