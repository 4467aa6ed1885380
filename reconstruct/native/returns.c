#include "reconstruct/native/returns.h"

#include "base/memory.h"

enum {
    MAX_RETURNS = 4096
};

/* Returns whether there is a return with this index. Only as many are gathered as are asked for. */
static bool gather(struct coming_returns *returns, size_t index)
{
    if (returns->thread) {
        preview_begin(&returns->preview, returns->thread);
        returns->thread = NULL;
        returns->targets.count = 0;
        returns->has_more = true;
    }
    while (returns->has_more && returns->targets.count <= index) {
        returns->has_more = returns->targets.count < MAX_RETURNS &&
                            preview_next(&returns->preview) == PREVIEW_RETURN;
        if (returns->has_more)
            vector_push(&returns->targets, returns->preview.event->to);
    }
    return index < returns->targets.count;
}

uint64_t coming_returns_target(struct coming_returns *returns, size_t index)
{
    return gather(returns, index) ? returns->targets.items[index] : 0;
}

size_t coming_returns_misfit(struct coming_returns *returns, const struct frame *frames,
                             size_t depth)
{
    for (size_t i = 0; i < depth && frames[depth - 1 - i].resume && gather(returns, i); i++)
        if (frames[depth - 1 - i].resume != returns->targets.items[i])
            return i;
    return SIZE_MAX;
}

static bool agrees(struct witness *witness, const struct frame *frames, size_t depth)
{
    return coming_returns_fit((struct coming_returns *)witness, frames, depth);
}

void coming_returns_init(struct coming_returns *returns, struct threads *threads,
                         struct native_roles *roles)
{
    *returns = (struct coming_returns){.witness = {agrees},
                                       .preview = {.threads = threads, .roles = roles}};
}

void coming_returns_release(struct coming_returns *returns)
{
    vector_free(&returns->targets);
    preview_release(&returns->preview);
}
