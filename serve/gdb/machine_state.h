/* The registers and the stack that GDB is shown. A trace holds neither, but GDB can only find
 * frames by unwinding. So they are laid out as each function's own unwind rules say, at an address
 * that no program uses, with just the words that unwinding reads. All else is unavailable. */
#ifndef SERVE_GDB_MACHINE_STATE_H
#define SERVE_GDB_MACHINE_STATE_H

#include "image/dwarf/cfi.h"
#include "query/replay/replay_stack.h"

struct gdb_machine {
    const char *description; /* the inside of its target.xml */
    unsigned word_size;
    unsigned stack_pointer, return_address; /* by DWARF's numbers */
    const uint8_t *order;                   /* of the registers before the PC; NULL for DWARF's */
    unsigned register_count;                /* of those */
    bool is_cortex_m;
};

const struct gdb_machine *gdb_machine_of(const struct recording *recording, enum isa isa);

/* Start with the first two set. */
struct machine_state {
    const struct gdb_machine *machine;
    struct replay *replay;
    struct replay_stack stack;
    struct cfi_frame registers;
    struct map words;  /* by address: the value, plus 1 */
    struct map tables; /* by image */
    struct replay_point point;
};

void machine_state_set(struct machine_state *state, const struct replay_point *point);
void machine_state_free(struct machine_state *state);

/* The reply to GDB's "g". */
void machine_state_append_registers(const struct machine_state *state, struct buffer *out);
/* Appends as many of the bytes at `address` as are known: of the stack, of code or of constants. */
void machine_state_read(const struct machine_state *state, uint64_t address, size_t size,
                        struct buffer *out);

#endif
