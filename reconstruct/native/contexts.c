#include "reconstruct/native/contexts.h"

#include "base/memory.h"

enum {
    MAX_FRAMES = 1 << 19,
    MAX_CANDIDATES = 1024,
};

static struct context *member_at(struct link *link)
{
    return LIST_OWNER(link, struct context, in_group);
}

static void remove_oldest(struct contexts *contexts)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing a link moves `first` on
    contexts_remove(contexts, LIST_OWNER(contexts->all.first, struct context, in_all));
}

void contexts_add(struct contexts *contexts, const struct call_stack *stack, uint64_t time,
                  uint64_t key, uint64_t subkey)
{
    while (contexts->frame_count > MAX_FRAMES)
        remove_oldest(contexts);
    struct context *context = xmalloc(sizeof *context);
    *context = (struct context){.stack = call_stack_save(stack, call_stack_base(stack)),
                                .time = time,
                                .key = key,
                                .subkey = subkey};
    struct list *group = map_get_pointer(&contexts->groups, key, subkey);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        map_set_pointer(&contexts->groups, key, subkey, group);
    }
    list_append(group, &context->in_group);
    list_append(&contexts->all, &context->in_all);
    contexts->frame_count += context->stack.frames.capacity;
}

void contexts_remove(struct contexts *contexts, struct context *context)
{
    struct list *group = context->in_group.list;
    list_remove(&context->in_group);
    list_remove(&context->in_all);
    if (!group->count) {
        map_set(&contexts->groups, context->key, context->subkey, 0);
        free(group);
    }
    contexts->frame_count -= context->stack.frames.capacity;
    saved_frames_free(&context->stack);
    free(context);
}

void contexts_free(struct contexts *contexts)
{
    while (contexts->all.count)
        remove_oldest(contexts);
    map_free(&contexts->groups);
}

struct context *contexts_find_resumed(const struct contexts *contexts, uint64_t key,
                                      uint64_t subkey, struct coming_returns *returns)
{
    const struct list *group = map_get_pointer(&contexts->groups, key, subkey);
    if (!group || group->count == 1)
        return group ? member_at(group->first) : NULL;
    struct link *link = group->first;
    for (size_t tried = 0; link && tried < MAX_CANDIDATES; link = link->next, tried++) {
        const struct frame_list *frames = &member_at(link)->stack.frames;
        if (coming_returns_fit(returns, frames->items, frames->count - 1))
            return member_at(link);
    }
    return member_at(group->first);
}

struct context *contexts_find_last(const struct contexts *contexts, uint64_t key, uint64_t subkey,
                                   uint64_t time)
{
    const struct list *group = map_get_pointer(&contexts->groups, key, subkey);
    struct link *link = group ? group->last : NULL;
    while (link && member_at(link)->time > time)
        link = link->previous;
    return member_at(link);
}
