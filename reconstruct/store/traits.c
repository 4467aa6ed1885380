#include "reconstruct/store/traits.h"

#include "base/text.h"
#include "image/go/go_image.h"

static bool is_trampoline(const char *name)
{
    return strcmp(name, "runtime.mcall") == 0 || text_starts_with(name, "runtime.morestack");
}

/* With sizes known at compile time, code can call one of mallocgc's special cases directly. */
unsigned traits_of_allocation(const struct function *function)
{
    const char *name = function->name;
    if ((!text_starts_with(name, "runtime.") && !text_starts_with(name, "internal/runtime/")) ||
        !function->image || !image_go(function->image))
        return 0;
    return TRAIT_RUNTIME | (text_starts_with(name, "runtime.mallocgc") ? TRAIT_ALLOCATOR : 0);
}

unsigned traits_learn(struct traits *traits, const struct functions *functions, uint32_t id)
{
    const struct function *function = functions_get(functions, id);
    const struct go_image *go = function->image ? image_go(function->image) : NULL;
    bool is_go = go && go_image_function_at(go, function->address);
    unsigned learnt = TRAIT_KNOWN | traits_of_allocation(function);
    if (is_go && is_trampoline(function->name))
        learnt |= TRAIT_TRAMPOLINE;
    if (is_go && function->image != traits->last_image) {
        traits->last_image = function->image;
        traits->last_has_scheduler = go_image_has_scheduler(go);
    }
    if (is_go && traits->last_has_scheduler)
        learnt |= TRAIT_GO;
    if (function->flags & FUNCTION_WRAPPER || learnt & TRAIT_TRAMPOLINE ||
        (is_go && strcmp(function->name, "runtime.goexit") == 0))
        learnt |= TRAIT_PLUMBING;
    traits_add(traits, id, learnt);
    return traits->by_function.items[id];
}

void traits_complete(struct traits *traits, const struct functions *functions)
{
    unsigned any = 0;
    for (uint32_t id = 0; id < functions_count(functions); id++)
        any |= traits_of(traits, functions, id);
    if (!(any & TRAIT_GO))
        VECTOR_EACH (each, &traits->by_function)
            *each &= (uint8_t)~TRAIT_MAY_BE_SCHEDULER;
}
