#include "decode/watch.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "image/source.h"

#include <pthread.h>

enum {
    MAX_SCANNED = 256 /* instructions for one block */
};

struct watches {
    void (*declare)(void *context, const struct image *image, struct watch_list *list);
    void *context;
    pthread_mutex_t lock;
    struct map by_image;
    VECTOR(struct watch_list *) lists;
};

struct watches *watches_new(void (*declare)(void *context, const struct image *image,
                                            struct watch_list *list),
                            void *context)
{
    struct watches *watches = xcalloc(1, sizeof *watches);
    watches->declare = declare;
    watches->context = context;
    pthread_mutex_init(&watches->lock, NULL);
    return watches;
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct watch *)left)->start, ((const struct watch *)right)->start);
}

void watch_list_add_the_rest(struct watch_list *list)
{
    __auto_type branches = &list->of_kind[WATCH_BRANCHES];
    vector_sort(branches, by_start);
    uint64_t covered = 0;
    for (size_t i = 0, count = branches->count; i < count; i++) {
        struct watch watch = branches->items[i];
        if (covered < watch.start)
            watch_list_add(list, WATCH_BRANCHES, covered, watch.start, 0);
        covered = watch.end;
    }
    watch_list_add(list, WATCH_BRANCHES, covered, UINT64_MAX, 0);
}

static void declare_everything(void *context, const struct image *image, struct watch_list *list)
{
    (void)context;
    (void)image;
    watch_list_add_the_rest(list);
}

struct watches *watches_new_for_everything(void)
{
    return watches_new(declare_everything, NULL);
}

void watches_free(struct watches *watches)
{
    if (!watches)
        return;
    VECTOR_EACH (list, &watches->lists) {
        for (size_t kind = 0; kind < WATCH_KINDS; kind++)
            vector_free(&(*list)->of_kind[kind]);
        free(*list);
    }
    vector_free(&watches->lists);
    map_free(&watches->by_image);
    pthread_mutex_destroy(&watches->lock);
    free(watches);
}

const struct watch_list *watches_of_image(struct watches *watches, const struct image *image)
{
    pthread_mutex_lock(&watches->lock);
    struct watch_list *list = map_get_pointer(&watches->by_image, (uintptr_t)image, 0);
    if (!list) {
        list = xcalloc(1, sizeof *list);
        watches->declare(watches->context, image, list);
        for (size_t kind = 0; kind < WATCH_KINDS; kind++)
            vector_sort(&list->of_kind[kind], by_start);
        map_set_pointer(&watches->by_image, (uintptr_t)image, 0, list);
        vector_push(&watches->lists, list);
    }
    pthread_mutex_unlock(&watches->lock);
    return list;
}

const struct watch *watch_list_find(const struct watch_list *list, enum watch_kind kind,
                                    uint64_t address, uint64_t *edge)
{
    const struct watch *watches = list->of_kind[kind].items;
    size_t count = list->of_kind[kind].count, low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (watches[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct watch *found = low && address < watches[low - 1].end ? &watches[low - 1] : NULL;
    if (edge)
        *edge = found ? found->end : low < count ? watches[low].start : UINT64_MAX;
    return found;
}

static uint32_t inlining_at(const struct image *image, uint64_t address)
{
    struct source_frame frames[WATCH_MAX_INLINED];
    size_t count = source_frames_at(image, address, frames, COUNT_OF(frames));
    uint64_t hash = 0;
    for (size_t i = 0; i + 1 < count; i++) {
        hash ^= hash_bytes(frames[i].function, strlen(frames[i].function)) + frames[i + 1].line;
        hash *= 0x9e3779b97f4a7c15u;
    }
    return count > 1 ? (uint32_t)(hash >> 32) | 1 : 0;
}

uint32_t watch_list_inlining(const struct watch_list *list, enum isa isa, uint64_t address,
                             uint64_t *edge)
{
    const struct image *image = list->inlined_calls;
    if (!image)
        return 0;
    uint32_t inlining = inlining_at(image, address);
    struct instruction instruction;
    for (size_t count = 1;
         instruction_decode(isa, image_bytes_at(image, address), address, &instruction) &&
         instruction.branch == BRANCH_NONE && (address += instruction.size) < *edge;
         count++)
        if (count == MAX_SCANNED || inlining_at(image, address) != inlining)
            *edge = address;
    return inlining;
}
