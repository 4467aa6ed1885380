#include "decode/spans.h"

#include "base/memory.h"
#include "base/thread.h"

enum {
    AHEAD_PER_JOB = 8
};

struct worker {
    struct span_pool *pool;
    void *decoder;
    pthread_t thread;
    bool started;
};

struct span_pool {
    struct decoder_options options;
    const struct protocol *protocol;
    struct span_job job;
    struct span_list list;
    struct worker *workers;

    pthread_mutex_t lock;
    pthread_cond_t result_ready, slot_free;
    void **results; /* a ring of `window` */
    size_t window, claimed, taken;
    bool stopping;
};

struct span_pool *span_pool_new(const struct decoder_options *options, const struct span_job *job,
                                struct warnings *warnings, struct error *error)
{
    const struct protocol *protocol = protocol_of(options->recording, error);
    struct span_list list = {0};
    if (!protocol || !protocol->plan(options, &list, warnings, error)) {
        vector_free(&list.spans);
        return NULL;
    }
    list.is_counted |= options->recording->clock >= TRACE_CLOCK_CYCLES;
    struct span_pool *pool = xmalloc(sizeof *pool);
    *pool = (struct span_pool){.options = *options,
                               .protocol = protocol,
                               .job = *job,
                               .list = list,
                               .window = (size_t)job->jobs * AHEAD_PER_JOB};
    pool->workers = xcalloc(job->jobs, sizeof *pool->workers);
    pool->results = xcalloc(pool->window, sizeof *pool->results);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->result_ready, NULL);
    pthread_cond_init(&pool->slot_free, NULL);
    return pool;
}

void span_pool_free(struct span_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->slot_free);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->job.jobs; i++)
        if (pool->workers[i].started)
            pthread_join(pool->workers[i].thread, NULL);
    for (size_t i = 0; i < pool->window; i++)
        if (pool->results[i])
            pool->job.discard(pool->job.context, pool->results[i]);
    for (unsigned i = 0; i < pool->job.jobs; i++)
        if (pool->workers[i].decoder)
            pool->protocol->decoder_free(pool->workers[i].decoder);
    pthread_cond_destroy(&pool->slot_free);
    pthread_cond_destroy(&pool->result_ready);
    pthread_mutex_destroy(&pool->lock);
    vector_free(&pool->list.spans);
    free(pool->results);
    free(pool->workers);
    free(pool);
}

const struct span_list *span_pool_spans(const struct span_pool *pool)
{
    return &pool->list;
}

uint64_t span_pool_decode(struct span_pool *pool, unsigned worker, size_t index,
                          struct flow_buffer *out)
{
    void **decoder = &pool->workers[worker].decoder;
    if (!*decoder)
        *decoder = pool->protocol->decoder_new(&pool->options);
    uint64_t clamped = pool->protocol->decode(*decoder, &pool->list.spans.items[index], out);
    out->drain(out);
    return clamped;
}

/* Runs one job if the window has room. Called, and returns, with the lock held. */
static bool try_job(struct span_pool *pool, unsigned worker)
{
    if (pool->claimed == pool->list.spans.count || pool->claimed - pool->taken == pool->window)
        return false;
    size_t index = pool->claimed++;
    pthread_mutex_unlock(&pool->lock);
    void *result = pool->job.run(pool->job.context, worker, index);
    pthread_mutex_lock(&pool->lock);
    pool->results[index % pool->window] = result;
    pthread_cond_signal(&pool->result_ready);
    return true;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct span_pool *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping && pool->claimed < pool->list.spans.count)
        if (!try_job(pool, (unsigned)(worker - pool->workers)))
            pthread_cond_wait(&pool->slot_free, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

/* A thread that cannot be made only costs speed: the caller's does its share. */
static void start_workers(struct span_pool *pool)
{
    for (unsigned i = 1; i < pool->job.jobs && i < pool->list.spans.count; i++) {
        struct worker *worker = &pool->workers[i];
        worker->pool = pool;
        worker->started = thread_start(&worker->thread, work, worker);
    }
}

void *span_pool_next(struct span_pool *pool)
{
    if (pool->taken == pool->list.spans.count)
        return NULL;
    if (pool->taken == 0)
        start_workers(pool);
    pthread_mutex_lock(&pool->lock);
    void **slot = &pool->results[pool->taken % pool->window];
    while (!*slot)
        if (!try_job(pool, 0))
            pthread_cond_wait(&pool->result_ready, &pool->lock);
    void *result = *slot;
    *slot = NULL;
    pool->taken++;
    pthread_cond_signal(&pool->slot_free);
    pthread_mutex_unlock(&pool->lock);
    return result;
}
