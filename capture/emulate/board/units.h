/* The trace units that an emulated board can have. Each is told what the core does, in order. */
#ifndef CAPTURE_EMULATE_BOARD_UNITS_H
#define CAPTURE_EMULATE_BOARD_UNITS_H

#include "base/buffer.h"
#include "image/isa/instruction.h"

enum move_kind {
    MOVE_START,  /* at `to`; and again after code that the firmware's file lacks */
    MOVE_PLAIN,  /* an instruction at `from` that does not branch */
    MOVE_PASS,   /* a branch that is not taken */
    MOVE_BRANCH, /* from `from` to `to` */
    MOVE_ENTRY,  /* `exception` will resume at `from`, and its handler is at `to` */
    /* The instruction at `from` returns from `exception` by `code`. The core goes on at `to`, in
     * `next_exception` or 0. */
    MOVE_RETURN,
    MOVE_CHAIN, /* the same, but it enters `next_exception` at `to` */
    MOVE_TASK,  /* the task pointer becomes `to` */
};

struct move {
    enum move_kind kind;
    uint32_t from, to, code;
    unsigned exception, next_exception;
    struct instruction instruction;
    uint64_t count; /* of instructions, this one included */
};

/* Zeroed memory is a unit that has written nothing. */
struct board_unit {
    struct buffer out;
    uint64_t written; /* since its last sync */
    uint64_t last_time, next_sample;
    bool is_first, has_started;
    bool watches_only; /* an ITM beside an ETM */
};

#define BOARD_ETM_ID 0x10
#define BOARD_ITM_ID 1
/* Those of a Cortex-M7. */
#define BOARD_ETM_REGISTERS                                                                        \
    "TRCCONFIGR=0x1,TRCTRACEIDR=0x10,TRCIDR0=0x080006e1,TRCIDR1=0x4100f400,TRCIDR2=0x4,TRCIDR8="   \
    "0x0"

void board_etm_add(struct board_unit *unit, const struct move *move);
void board_mtb_add(struct board_unit *unit, const struct move *move);
/* Its clock counts instructions. */
void board_itm_add(struct board_unit *unit, const struct move *move);
/* Lines of text, which docs/emulation.md describes. */
void board_truth_add(struct board_unit *unit, const struct move *move);

#endif
