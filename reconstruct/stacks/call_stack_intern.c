/* Copies a stack into the timeline's table. Each frame remembers what lies under it. */
#include "reconstruct/stacks/call_stack.h"

static uint32_t add_node(struct ledger *ledger, const struct frame *frame, uint64_t address)
{
    if (frame->flags & FRAME_EXCEPTION || ledger_traits(ledger, frame->function) & TRAIT_TRAMPOLINE)
        return frame->callers;
    struct stack_node node = {.caller = frame->callers, .function = frame->function};
    if (address)
        node.address = address - ledger_code_at(ledger, address)->bias;
    return stack_table_intern(&ledger->timeline->stacks, node);
}

uint32_t call_stack_intern(struct ledger *ledger, struct call_stack *stack, uint64_t address)
{
    struct frame *top = call_stack_top(stack);
    if (!top)
        return 0;
    struct frame *frame = top, *base = &stack->frames.items[call_stack_base(stack)];
    while (frame > base && !(frame->flags & FRAME_HAS_CALLERS))
        frame--;
    for (; frame < top; frame++) {
        frame[1].callers = add_node(ledger, frame, frame[1].resume);
        frame[1].flags |= FRAME_HAS_CALLERS;
    }
    return add_node(ledger, top, address);
}
