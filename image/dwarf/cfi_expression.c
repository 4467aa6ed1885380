#include "image/dwarf/cfi_expression.h"

#include <dwarf.h>

enum {
    MAX_DEPTH = 16
};

struct evaluation {
    uint64_t values[MAX_DEPTH];
    size_t depth;
    bool has_failed;
};

static void push(struct evaluation *state, uint64_t value)
{
    if (state->depth < MAX_DEPTH)
        state->values[state->depth++] = value;
    else
        state->has_failed = true;
}

static uint64_t peek(struct evaluation *state, uint64_t below_top)
{
    state->has_failed |= below_top >= state->depth;
    return state->has_failed ? 0 : state->values[state->depth - 1 - below_top];
}

static uint64_t pop(struct evaluation *state)
{
    uint64_t value = peek(state, 0);
    state->depth -= !state->has_failed;
    return value;
}

static void push_register(struct evaluation *state, const struct cfi_frame *frame, uint64_t number,
                          uint64_t offset)
{
    if (cfi_frame_has(frame, number))
        push(state, frame->registers[number] + offset);
    else
        state->has_failed = true;
}

static uint64_t combine(struct evaluation *state, uint8_t operation)
{
    uint64_t right = pop(state), left = pop(state);
    switch (operation) {
    case DW_OP_plus:
        return left + right;
    case DW_OP_minus:
        return left - right;
    case DW_OP_mul:
        return left * right;
    case DW_OP_and:
        return left & right;
    case DW_OP_or:
        return left | right;
    case DW_OP_xor:
        return left ^ right;
    case DW_OP_shl:
        return right < 64 ? left << right : 0;
    case DW_OP_shr:
        return right < 64 ? left >> right : 0;
    case DW_OP_eq:
        return left == right;
    case DW_OP_ne:
        return left != right;
    case DW_OP_lt:
        return (int64_t)left < (int64_t)right;
    case DW_OP_le:
        return (int64_t)left <= (int64_t)right;
    case DW_OP_gt:
        return (int64_t)left > (int64_t)right;
    case DW_OP_ge:
        return (int64_t)left >= (int64_t)right;
    default:
        state->has_failed = true;
        return 0;
    }
}

static void apply(struct evaluation *state, const Dwarf_Op *operation,
                  const struct cfi_frame *frame, uint64_t cfa, struct cfi_stack *stack)
{
    uint8_t atom = operation->atom;
    uint64_t value = 0;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        push(state, atom - DW_OP_lit0);
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        push(state, operation->number);
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
        push_register(state, frame, atom - DW_OP_breg0, operation->number);
    } else if (atom == DW_OP_bregx || atom == DW_OP_regx) {
        push_register(state, frame, operation->number, operation->number2);
    } else if (atom == DW_OP_call_frame_cfa) {
        push(state, cfa);
    } else if (atom == DW_OP_plus_uconst) {
        push(state, pop(state) + operation->number);
    } else if (atom == DW_OP_deref) {
        state->has_failed |= !cfi_stack_read(stack, pop(state), &value);
        push(state, value);
    } else if (atom == DW_OP_dup || atom == DW_OP_over) {
        push(state, peek(state, atom == DW_OP_over));
    } else if (atom == DW_OP_drop) {
        pop(state);
    } else if (atom != DW_OP_stack_value && atom != DW_OP_nop) {
        push(state, combine(state, atom));
    }
}

bool cfi_expression_evaluate(struct cfi_expression expression, const struct cfi_frame *frame,
                             uint64_t cfa, struct cfi_stack *stack, uint64_t *result)
{
    struct evaluation state = {0};
    for (size_t i = 0; i < expression.count && !state.has_failed; i++)
        apply(&state, &expression.operations[i], frame, cfa, stack);
    *result = pop(&state);
    return !state.has_failed;
}
