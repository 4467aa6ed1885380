/* A random program, and a model of the processor that traces it in any of the legal ways. */
#include "base/memory.h"
#include "tests/support/pt_case.h"

#include <inttypes.h>

/* A cell is three NOPs and then, if it has one, a branch; padded with NOPs. */
enum {
    CELLS = 40,
    CELL_SIZE = 9,
    CELL_NOPS = 3,
    STEPS = 2000,
    RETURN_STACK = 64,
};

enum cell_kind {
    CELL_CONDITIONAL,
    CELL_JUMP,
    CELL_CALL,
    CELL_INDIRECT_JUMP,
    CELL_INDIRECT_CALL,
    CELL_RETURN,
    CELL_KINDS,
};

struct processor {
    unsigned seed;
    bool compresses;
    struct buffer *script, *ran;
    struct buffer bits, deferred;
    VECTOR(unsigned) calls;
    size_t remembered;
    uint64_t instructions, tsc;
};

static unsigned pick(struct processor *cpu, unsigned count)
{
    return (unsigned)rand_r(&cpu->seed) % count;
}

static unsigned address_of(unsigned cell)
{
    return PT_CASE_ADDRESS + cell * CELL_SIZE;
}

/* Each branch is padded in front, so that it ends its cell. */
static void write_cell(struct buffer *code, enum cell_kind kind, unsigned cell, unsigned target)
{
    static const char *const opcodes[] = {"\x0f\x84", "\x2e\xe9", "\x2e\xe8",
                                          "\xff\xa0", "\xff\x90", ""};
    buffer_text(code, "\x90\x90\x90");
    buffer_text(code, opcodes[kind]);
    if (kind == CELL_RETURN)
        buffer_text(code, "\x2e\x2e\x2e\x2e\x2e\xc3");
    else
        buffer_u32(code, address_of(target) - address_of(cell + 1));
}

static void flush(struct processor *cpu)
{
    if (cpu->bits.size)
        buffer_printf(cpu->script, "tnt:%s ", buffer_string(&cpu->bits));
    buffer_text(cpu->script, buffer_string(&cpu->deferred));
    cpu->bits.size = cpu->deferred.size = 0;
    if (!pick(cpu, 4))
        buffer_printf(cpu->script, "cyc:%x ", pick(cpu, 1u << pick(cpu, 16)));
    while (!pick(cpu, 3))
        buffer_text(cpu->script, "pad ");
}

static void write_bit(struct processor *cpu, bool taken)
{
    buffer_u8(&cpu->bits, taken ? 'T' : 'N');
    if (cpu->bits.size == 47 || !pick(cpu, 7))
        flush(cpu);
}

static void write_target(struct processor *cpu, unsigned cell, bool may_defer)
{
    if (!may_defer || !cpu->bits.size || (!cpu->deferred.size && pick(cpu, 2)))
        flush(cpu);
    buffer_printf(cpu->bits.size ? &cpu->deferred : cpu->script, "tip:%x ", address_of(cell));
}

static void write_sync(struct processor *cpu, unsigned cell)
{
    flush(cpu);
    cpu->tsc += 1000000;
    buffer_printf(cpu->script, "psb tsc:%" PRIx64 " cbr:14 mode:64 fup:%x psbend ", cpu->tsc,
                  address_of(cell));
    cpu->remembered = 0;
}

static void note(struct processor *cpu, const char *what, unsigned cell)
{
    buffer_printf(cpu->ran, "%s%s %x @%" PRIu64, cpu->ran->size ? ", " : "", what, address_of(cell),
                  cpu->instructions);
}

static unsigned do_return(struct processor *cpu)
{
    bool has_call = cpu->calls.count, is_remembered = cpu->remembered;
    unsigned expected = has_call ? cpu->calls.items[--cpu->calls.count] : 0;
    cpu->remembered -= is_remembered;
    /* Now and then it goes elsewhere, as a goroutine switch does. */
    unsigned next = has_call && pick(cpu, 10) ? expected : pick(cpu, CELLS);
    if (cpu->compresses && is_remembered && next == expected)
        write_bit(cpu, true);
    else
        write_target(cpu, next, !cpu->compresses);
    note(cpu, "return", next);
    return next;
}

static unsigned step(struct processor *cpu, enum cell_kind kind, unsigned cell, unsigned target)
{
    cpu->instructions += CELL_NOPS + 1;
    if (kind == CELL_RETURN)
        return do_return(cpu);
    if (kind == CELL_CONDITIONAL) {
        bool taken = pick(cpu, 2);
        write_bit(cpu, taken);
        return taken ? target : cell + 1;
    }
    if (kind >= CELL_INDIRECT_JUMP) {
        target = pick(cpu, CELLS);
        write_target(cpu, target, true);
    }
    if (kind == CELL_CALL || kind == CELL_INDIRECT_CALL) {
        note(cpu, "call", target);
        if (kind == CELL_INDIRECT_CALL || target != cell + 1) {
            vector_push(&cpu->calls, cell + 1);
            cpu->remembered = LESSER(cpu->remembered + 1, RETURN_STACK);
        }
    }
    return target;
}

void pt_random_run(unsigned seed, struct buffer *code, struct buffer *script, struct buffer *ran)
{
    struct processor cpu = {.seed = seed, .compresses = seed % 3, .script = script, .ran = ran};
    enum cell_kind kinds[CELLS];
    unsigned targets[CELLS];
    for (unsigned cell = 0; cell < CELLS; cell++) {
        kinds[cell] = cell == CELLS - 1 ? CELL_RETURN
                      : pick(&cpu, 3)   ? pick(&cpu, CELL_KINDS)
                                        : CELL_CONDITIONAL;
        /* Direct branches go forward, so that no loop is without a packet. */
        bool is_direct = kinds[cell] == CELL_JUMP || kinds[cell] == CELL_CALL;
        targets[cell] = is_direct ? cell + 1 + pick(&cpu, CELLS - cell - 1) : pick(&cpu, CELLS);
        write_cell(code, kinds[cell], cell, targets[cell]);
    }
    unsigned cell = 0;
    write_sync(&cpu, cell);
    for (unsigned i = 0; i < STEPS; i++) {
        cell = step(&cpu, kinds[cell], cell, targets[cell]);
        unsigned surprise = pick(&cpu, 200);
        if (surprise == 0) {
            write_sync(&cpu, cell);
        } else if (surprise == 1) {
            flush(&cpu);
            buffer_printf(script, "fup:%x pgd pge:%x ", address_of(cell), address_of(cell));
        }
    }
    write_sync(&cpu, cell);
    buffer_free(&cpu.bits);
    buffer_free(&cpu.deferred);
    vector_free(&cpu.calls);
}
