#include "export/source_loader.h"

#include "base/map.h"
#include "base/memory.h"
#include "base/thread.h"
#include "export/names.h"

struct source_loader {
    struct map images; /* that were asked for; only the caller's thread uses it */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    VECTOR(struct function) wanted;
    bool is_stopping;
};

static void *load(void *context)
{
    struct source_loader *loader = context;
    pthread_mutex_lock(&loader->lock);
    for (size_t next = 0; !loader->is_stopping;) {
        if (next == loader->wanted.count) {
            pthread_cond_wait(&loader->changed, &loader->lock);
            continue;
        }
        struct function function = loader->wanted.items[next++];
        pthread_mutex_unlock(&loader->lock);
        function_source(&function);
        pthread_mutex_lock(&loader->lock);
    }
    pthread_mutex_unlock(&loader->lock);
    return NULL;
}

static void loader_free(struct source_loader *loader)
{
    pthread_cond_destroy(&loader->changed);
    pthread_mutex_destroy(&loader->lock);
    vector_free(&loader->wanted);
    map_free(&loader->images);
    free(loader);
}

struct source_loader *source_loader_start(void)
{
    struct source_loader *loader = xcalloc(1, sizeof *loader);
    pthread_mutex_init(&loader->lock, NULL);
    pthread_cond_init(&loader->changed, NULL);
    if (thread_start(&loader->thread, load, loader))
        return loader;
    loader_free(loader);
    return NULL;
}

void source_loader_add(void *context, const struct function *function)
{
    struct source_loader *loader = context;
    if (!function->image || map_get(&loader->images, (uintptr_t)function->image, 0))
        return;
    map_set(&loader->images, (uintptr_t)function->image, 0, true);
    pthread_mutex_lock(&loader->lock);
    vector_push(&loader->wanted,
                (struct function){.image = function->image, .address = function->address});
    pthread_cond_signal(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
}

void source_loader_stop(struct source_loader *loader)
{
    if (!loader)
        return;
    pthread_mutex_lock(&loader->lock);
    loader->is_stopping = true;
    pthread_cond_signal(&loader->changed);
    pthread_mutex_unlock(&loader->lock);
    pthread_join(loader->thread, NULL);
    loader_free(loader);
}
