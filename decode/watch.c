#include "decode/watch.h"

#include "base/map.h"
#include "base/memory.h"

#include <pthread.h>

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

static void declare_everything(void *context, const struct image *image, struct watch_list *list)
{
    (void)context;
    (void)image;
    watch_list_add(list, WATCH_BRANCHES, 0, UINT64_MAX, 0);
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

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct watch *)left)->start, ((const struct watch *)right)->start);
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
