/* Packets are as in Arm IHI 0064 for the ETM, DDI 0486 for the MTB, and the Armv7-M manual for the
 * ITM. */
#include "capture/emulate/board/units.h"

#include "image/cortex_m.h"

#include <inttypes.h>

enum {
    ETM_SYNC_PERIOD = 1024,
    ETM_TRACE_ON = 0x04,
    ETM_EXCEPTION = 0x06,
    ETM_EXCEPTION_RETURN = 0x07,
    ETM_ADDRESS = 0x9b,
    ETM_ADDRESS_AND_CONTEXT = 0x83,
    ETM_NOT_TAKEN = 0xf6,
    ETM_TAKEN = 0xf7,

    ITM_EXCEPTION = 0x0e,
    ITM_PC = 0x17,
    ITM_WRITE_0 = 0x8f,
    ITM_TIMESTAMP = 0xc0,
    ITM_SAMPLE_PERIOD = 509, /* instructions; a prime, so as not to fall in step with a loop */
};

#define TAIL_CHAIN_ADDRESS UINT32_C(0xfffffffe)

static void put_etm_address(struct buffer *out, uint8_t header, uint32_t address)
{
    buffer_u8(out, header);
    buffer_u32(out, (address & ~0xffU) | (address >> 1 & 0x7f));
    if (header == ETM_ADDRESS_AND_CONTEXT)
        buffer_u8(out, 0);
}

static void put_etm_sync(struct board_unit *unit, uint32_t address, bool turns_on)
{
    static const uint8_t sync_and_info[] = {[11] = 0x80, 0x01, 0x01, 0x00};
    buffer_append(&unit->out, sync_and_info, sizeof sync_and_info);
    if (turns_on)
        buffer_u8(&unit->out, ETM_TRACE_ON);
    put_etm_address(&unit->out, ETM_ADDRESS_AND_CONTEXT, address);
    unit->written = 0;
}

static void put_etm_exception(struct buffer *out, unsigned exception, uint32_t resume,
                              uint32_t handler)
{
    unsigned irq = exception - CORTEX_M_FIRST_IRQ;
    unsigned type = exception >= CORTEX_M_FIRST_IRQ + 8 ? 0x200 + irq : exception;
    buffer_u8(out, ETM_EXCEPTION);
    buffer_u8(out, (uint8_t)((type > 31) << 7 | (type & 31) << 1 | 1));
    if (type > 31)
        buffer_u8(out, (uint8_t)(type >> 5));
    put_etm_address(out, ETM_ADDRESS, resume);
    put_etm_address(out, ETM_ADDRESS, handler);
}

void board_etm_add(struct board_unit *unit, const struct move *move)
{
    static const uint8_t overflow[] = {0x00, 0x05};
    struct buffer *out = &unit->out;
    size_t before = out->size;
    if (move->kind == MOVE_START) {
        buffer_append(out, overflow, unit->has_started ? sizeof overflow : 0);
        put_etm_sync(unit, move->to, true);
        unit->has_started = true;
    } else if (move->kind == MOVE_ENTRY) {
        put_etm_exception(out, move->exception, move->from, move->to);
    } else if (move->kind == MOVE_PASS) {
        buffer_u8(out, ETM_NOT_TAKEN);
    } else if (move->kind == MOVE_PLAIN ? move->instruction.branch == BRANCH_WAYPOINT
                                        : move->kind != MOVE_TASK) {
        buffer_u8(out, ETM_TAKEN);
    }
    if (move->kind == MOVE_RETURN || move->kind == MOVE_CHAIN)
        buffer_u8(out, ETM_EXCEPTION_RETURN);
    if (move->kind == MOVE_CHAIN)
        put_etm_exception(out, move->next_exception, TAIL_CHAIN_ADDRESS, move->to);
    else if (move->kind == MOVE_RETURN || (move->kind == MOVE_BRANCH && move->instruction.indirect))
        put_etm_address(out, ETM_ADDRESS, move->to);
    unit->written += out->size - before;
    if (move->kind == MOVE_BRANCH && unit->written >= ETM_SYNC_PERIOD)
        put_etm_sync(unit, move->to, false);
}

static void put_record(struct board_unit *unit, uint32_t from, bool is_exceptional, uint32_t to)
{
    buffer_u32(&unit->out, (from & ~1U) | is_exceptional);
    buffer_u32(&unit->out, (to & ~1U) | unit->is_first);
    unit->is_first = false;
}

void board_mtb_add(struct board_unit *unit, const struct move *move)
{
    unit->is_first |= move->kind == MOVE_START;
    if (move->kind == MOVE_ENTRY ||
        (move->kind == MOVE_BRANCH && move->to != move->from + move->instruction.size)) {
        put_record(unit, move->from, move->kind == MOVE_ENTRY, move->to);
    } else if (move->kind == MOVE_RETURN || move->kind == MOVE_CHAIN) {
        put_record(unit, move->from, false, move->code);
        put_record(unit, move->code, true, move->to);
    }
}

static void put_itm_exception(struct buffer *out, unsigned exception, unsigned action)
{
    buffer_u8(out, ITM_EXCEPTION);
    buffer_u16(out, (uint16_t)(exception | action << 12));
}

static void put_itm_flow(struct board_unit *unit, const struct move *move)
{
    enum {
        ENTERS = 1,
        LEAVES,
        RESUMES
    };
    struct buffer *out = &unit->out;
    if (move->instruction.size && move->count >= unit->next_sample) {
        buffer_u8(out, ITM_PC);
        buffer_u32(out, move->from);
        unit->next_sample = move->count + ITM_SAMPLE_PERIOD;
    }
    if (move->kind == MOVE_ENTRY) {
        put_itm_exception(out, move->exception, ENTERS);
    } else if (move->kind == MOVE_RETURN || move->kind == MOVE_CHAIN) {
        put_itm_exception(out, move->exception, LEAVES);
        put_itm_exception(out, move->next_exception, move->kind == MOVE_CHAIN ? ENTERS : RESUMES);
    }
}

void board_itm_add(struct board_unit *unit, const struct move *move)
{
    static const uint8_t sync[] = {[5] = 0x80};
    struct buffer *out = &unit->out;
    buffer_append(out, sync, move->kind == MOVE_START ? sizeof sync : 0);
    size_t before = out->size;
    if (move->kind == MOVE_TASK) {
        buffer_u8(out, ITM_WRITE_0);
        buffer_u32(out, move->to);
    }
    if (unit->watches_only)
        return;
    put_itm_flow(unit, move);
    if (out->size == before)
        return;
    buffer_u8(out, ITM_TIMESTAMP);
    buffer_varint(out, move->count - unit->last_time);
    unit->last_time = move->count;
}

void board_truth_add(struct board_unit *unit, const struct move *move)
{
    static const char *const names[] = {
        [MOVE_START] = "start",   [MOVE_BRANCH] = "jump", [MOVE_ENTRY] = "enter",
        [MOVE_RETURN] = "resume", [MOVE_CHAIN] = "chain", [MOVE_TASK] = "task"};
    if (names[move->kind])
        buffer_printf(&unit->out, "%" PRIu64 " %s %x %x %u\n", move->count,
                      move->kind == MOVE_BRANCH && move->instruction.branch == BRANCH_CALL
                          ? "call"
                          : names[move->kind],
                      move->from, move->to,
                      move->kind == MOVE_BRANCH  ? move->instruction.size
                      : move->kind == MOVE_CHAIN ? move->next_exception
                                                 : move->exception);
}
