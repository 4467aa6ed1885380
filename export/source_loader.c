#include "export/source_loader.h"

#include "export/names.h"

enum {
    IMAGES_FOR_EACH_WORKER = 16
};

static void load(void *context, unsigned worker, void *function)
{
    (void)context, (void)worker;
    function_source(function);
}

struct work_queue *source_loader_start(const struct store *store)
{
    struct work_queue *loader = work_queue_new(
        store->timeline->workers, (struct work){load, NULL, NULL, IMAGES_FOR_EACH_WORKER});
    struct map images = {0};
    for (uint32_t id = 0; id < store->totals.functions.count && !work_queue_is_full(loader); id++) {
        const struct function *function = functions_get(store->timeline->functions, id);
        if (!store->totals.functions.items[id].calls || !function->image ||
            map_get(&images, (uintptr_t)function->image, 0))
            continue;
        map_set(&images, (uintptr_t)function->image, 0, true);
        work_queue_add(loader, (void *)function);
    }
    map_free(&images);
    return loader;
}
