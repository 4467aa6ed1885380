#include "reconstruct/index/index.h"

#include "base/cancel.h"
#include "reconstruct/index/cache.h"
#include "reconstruct/index/format.h"

#include <dlfcn.h>
#include <link.h>

/* The program or the shared library that this code is in, as it was when it was loaded. */
static struct stat own_file;

__attribute__((constructor)) static void find_own_file(void)
{
    Dl_info symbol;
    struct link_map *object = NULL;
    dladdr1(&own_file, &symbol, (void **)&object, RTLD_DL_LINKMAP);
    stat(object && *object->l_name ? object->l_name : "/proc/self/exe", &own_file);
}

/* Returns false if nothing could tell these inputs from others. */
static bool make_key(const struct index_request *request, uint64_t *key)
{
    const struct store_options *options = &request->options;
    const struct recording *go_trace = options->go_trace;
    struct fingerprint all = request->recording->fingerprint;
    if (all.is_unknown || (go_trace && go_trace->fingerprint.is_unknown) || !own_file.st_ino)
        return false;
    fingerprint_add_file(&all, &own_file);
    fingerprint_add_number(&all, go_trace ? go_trace->fingerprint.hash : 0);
    const bool flags[] = {options->has_inlined, options->has_wrappers, options->reference,
                          options->is_unfolded};
    fingerprint_add(&all, flags, sizeof flags);
    *key = all.hash;
    return true;
}

static struct store *new_store(const struct index_request *request)
{
    return store_new(request->recording, &request->options, request->workers);
}

/* NULL if there is no index, or it is stale or damaged. */
static struct store *load(const struct index_request *request, const struct index_cache *cache,
                          uint64_t key)
{
    struct store *store = new_store(request);
    if (index_cache_map(cache, key, &store->index) && index_read(store, key))
        return store;
    store_free(store);
    return NULL;
}

static void save(const struct store *store, const struct index_cache *cache, uint64_t key)
{
    struct index_parts parts;
    if (index_write(store, key, &parts))
        index_cache_add(cache, key, parts.pieces.items, parts.pieces.count);
    index_parts_free(&parts);
}

bool index_open_store(const struct index_request *request, struct store **store,
                      struct error *error)
{
    struct index_cache cache = {0};
    uint64_t key = 0;
    if (request->uses_index)
        index_cache_open(&cache);
    bool is_indexed = cache.folder &&
                      request->recording->fingerprint.size >= cache.least_recording &&
                      make_key(request, &key);
    *store = is_indexed ? load(request, &cache, key) : NULL;
    bool succeeded = *store;
    if (!succeeded) {
        *store = new_store(request);
        succeeded = reconstruct(*store, request->progress, error);
        if (cancel_is_requested())
            succeeded = error_set(error, "reading %s was cancelled", request->recording->name);
        if (succeeded && is_indexed)
            save(*store, &cache, key);
    }
    index_cache_close(&cache);
    return succeeded;
}
