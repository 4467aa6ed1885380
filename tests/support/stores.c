#include "tests/support/stores.h"

#include <stdio.h>

static void require(bool holds, const struct error *error)
{
    if (holds)
        return;
    fprintf(stderr, "%s\n", error->message);
    exit(1);
}

void copy_functions(struct store *store, const struct functions *functions)
{
    for (uint32_t id = 1; id < functions_count(functions); id++)
        functions_restore(store->timeline->functions, functions_get(functions, id));
}

void fill_store(struct store *store)
{
    struct error error;
    require(reconstruct(store, (struct progress_listener){0}, &error), &error);
}

struct store *store_of(const struct recording *recording, struct store_options options,
                       struct workers *workers)
{
    struct store *store = store_new(recording, &options, workers);
    fill_store(store);
    return store;
}

void open_view(struct query *query, const struct store *store, const struct view *view)
{
    struct error error;
    require(query_open(query, store, view, &error), &error);
}

void play_view(const struct store *store, const struct view *view, struct timeline_sink *sink)
{
    struct query query;
    open_view(&query, store, view);
    query_play(&query, sink);
    query_close(&query);
}
