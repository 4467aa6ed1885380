#include "reconstruct/native/retpoline.h"

enum {
    MAX_DISTANCE = 64, /* from such a call to its target */
    CALL = 0xe8,
    CALL_SIZE = 5,
};

/* pause, lfence or int3, which only speculation can reach. */
static bool is_trap(struct cursor code)
{
    uint32_t bytes = cursor_u32(&code);
    return (bytes & 0xffff) == 0x90f3 || (bytes & 0xffffff) == 0xe8ae0f || (bytes & 0xff) == 0xcc;
}

/* mov %reg,(%rsp) */
static bool sets_return_address(struct cursor code)
{
    uint32_t bytes = cursor_u32(&code);
    if ((bytes & 0xfb) == 0x48)
        bytes >>= 8;
    return (bytes & 0xffc7ff) == 0x240489;
}

/* lea 8(%rsp),%rsp */
static bool drops_return_address(struct cursor code)
{
    return cursor_number(&code, 5) == 0x0824648d48;
}

enum retpoline_part retpoline_part_of(struct ledger *ledger, const struct flow_event *call)
{
    if (call->size != CALL_SIZE || call->to - call->from + MAX_DISTANCE > 2 * MAX_DISTANCE)
        return RETPOLINE_NONE;
    const struct mapped_code *code = ledger_code_at(ledger, call->from);
    if (!code->image)
        return RETPOLINE_NONE;
    struct cursor target = image_bytes_at(code->image, call->to - code->bias);
    if (is_trap(image_bytes_at(code->image, call->from + CALL_SIZE - code->bias))) {
        if (sets_return_address(target))
            return RETPOLINE_JUMP;
        return drops_return_address(target) || call->from_function ? RETPOLINE_DISCARD
                                                                   : RETPOLINE_NONE;
    }
    /* Where no symbol bounds the caller, the target may as well be a thunk of its own. */
    bool is_entry = is_trap(cursor_from(target, CALL_SIZE)) && cursor_u8(&target) == CALL;
    return is_entry && call->from_function ? RETPOLINE_ENTRY : RETPOLINE_NONE;
}
