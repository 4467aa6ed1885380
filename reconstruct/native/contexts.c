#include "reconstruct/native/contexts.h"

#include "base/memory.h"

enum {
    MAX_FRAMES = 1 << 19,
    MAX_SHAPES = 1024, /* that one search meets */
};

struct queue {
    struct list contexts; /* oldest first; first, so that a context finds its queue */
    struct link in_group;
    uint64_t key, shape;
};

static struct context *member_at(struct link *link)
{
    return LIST_OWNER(link, struct context, in_queue);
}

static struct queue *queue_at(struct link *link)
{
    return LIST_OWNER(link, struct queue, in_group);
}

static void remove_oldest(struct contexts *contexts)
{
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing a link moves `first` on
    contexts_remove(contexts, LIST_OWNER(contexts->all.first, struct context, in_all));
}

static uint64_t shape_of(const struct frame_list *frames)
{
    uint64_t shape = 0;
    VECTOR_EACH (frame, frames) {
        uint64_t state = (uint64_t)frame->function << 32 | (frame->flags & FRAME_JUMP_POINTS);
        shape = ((shape ^ frame->resume) * 0x9e3779b97f4a7c15u ^ state) * 0x9e3779b97f4a7c15u;
        shape ^= shape >> 32;
    }
    return shape;
}

static struct queue *queue_for(struct contexts *contexts, uint64_t key, uint64_t shape)
{
    struct list *group = map_get_pointer(&contexts->groups, key, 0);
    if (!group) {
        group = xcalloc(1, sizeof *group);
        map_set_pointer(&contexts->groups, key, 0, group);
    }
    struct queue *queue = map_get_pointer(&contexts->queues, key, shape);
    if (!queue) {
        queue = xmalloc(sizeof *queue);
        *queue = (struct queue){.key = key, .shape = shape};
        map_set_pointer(&contexts->queues, key, shape, queue);
    }
    list_prepend(group, &queue->in_group);
    return queue;
}

struct context *contexts_add(struct contexts *contexts, struct saved_frames stack, uint64_t time,
                             uint64_t key)
{
    struct context *context = xmalloc(sizeof *context);
    *context = (struct context){.stack = stack, .time = time, .serial = ++contexts->serial};
    struct list *queue = &queue_for(contexts, key, shape_of(&context->stack.frames))->contexts;
    list_append(queue, &context->in_queue);
    list_append(&contexts->all, &context->in_all);
    contexts->frame_count += context->stack.frames.capacity;
    /* Coroutines that have ended pile up in one shape, and must not push out the others. */
    if (contexts->frame_count > MAX_FRAMES && member_at(queue->first) != context)
        contexts_remove(contexts, member_at(queue->first));
    while (contexts->frame_count > MAX_FRAMES && contexts->all.count > 1)
        remove_oldest(contexts);
    return context; // NOLINT(clang-analyzer-unix.Malloc): it is the newest, and one always stays
}

static void remove_queue(struct contexts *contexts, struct queue *queue)
{
    struct list *group = queue->in_group.list;
    list_remove(&queue->in_group);
    if (!group->count) {
        map_set(&contexts->groups, queue->key, 0, 0);
        free(group);
    }
    map_set(&contexts->queues, queue->key, queue->shape, 0);
    free(queue);
}

struct saved_frames contexts_take(struct contexts *contexts, struct context *context)
{
    struct queue *queue = (struct queue *)context->in_queue.list;
    list_remove(&context->in_queue);
    list_remove(&context->in_all);
    if (!queue->contexts.count)
        remove_queue(contexts, queue);
    contexts->frame_count -= context->stack.frames.capacity;
    struct saved_frames stack = context->stack;
    free(context);
    return stack;
}

void contexts_remove(struct contexts *contexts, struct context *context)
{
    struct saved_frames stack = contexts_take(contexts, context);
    saved_frames_free(&stack);
}

void contexts_free(struct contexts *contexts)
{
    while (contexts->all.count)
        remove_oldest(contexts);
    map_free(&contexts->groups);
    map_free(&contexts->queues);
}

static struct link *first_queue(const struct contexts *contexts, uint64_t key)
{
    const struct list *group = map_get_pointer(&contexts->groups, key, 0);
    return group ? group->first : NULL;
}

/* A generator goes back to whoever resumed it, and most other coroutines keep their partners. */
static unsigned likelihood_of(const struct context_search *search, const struct context *context)
{
    const struct identity *leaving = &search->leaving;
    if (context->serial == search->own)
        return 0;
    if (leaving->has_gone_back && !leaving->has_gone_on &&
        leaving->last_resumer == context->identity.bit)
        return 3;
    return context->identity.resumers & leaving->bit ? 2 : 1;
}

static bool is_closer(const struct context_search *search, const struct context *context,
                      size_t misfit)
{
    if (!search->closest || misfit != search->misfit)
        return !search->closest || misfit > search->misfit;
    unsigned likelihood = likelihood_of(search, context),
             best = likelihood_of(search, search->closest);
    return likelihood != best ? likelihood > best : context->serial < search->closest->serial;
}

void contexts_search(const struct contexts *contexts, struct context_search *search,
                     struct coming_returns *returns)
{
    search->closest = NULL;
    search->depth = search->misfit = search->shapes = search->fitting = 0;
    struct link *link = first_queue(contexts, search->key);
    for (size_t met = 0; link && met < MAX_SHAPES; link = link->next, met++) {
        struct context *context = member_at(queue_at(link)->contexts.first);
        size_t depth = search->depth_in(search, &context->stack.frames);
        if (!depth)
            continue;
        size_t misfit = coming_returns_misfit(returns, context->stack.frames.items, depth);
        search->shapes += context->serial != search->own;
        search->fitting += context->serial != search->own && misfit == SIZE_MAX;
        if (is_closer(search, context, misfit)) {
            search->closest = context;
            search->depth = depth;
            search->misfit = misfit;
        }
    }
    search->found = search->misfit == SIZE_MAX ? search->closest : NULL;
}

struct context *contexts_find_last(const struct contexts *contexts, uint64_t key, uint32_t function,
                                   uint64_t time)
{
    struct context *last = NULL;
    struct link *queue = first_queue(contexts, key);
    for (size_t met = 0; queue && met < MAX_SHAPES; queue = queue->next, met++) {
        struct link *link = queue_at(queue)->contexts.last;
        while (link && member_at(link)->time > time)
            link = link->previous;
        struct context *context = member_at(link);
        if (context && frame_list_last(&context->stack.frames)->function == function &&
            (!last || context->serial > last->serial))
            last = context;
    }
    return last;
}
