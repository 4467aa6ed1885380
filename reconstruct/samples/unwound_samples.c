#include "reconstruct/samples/unwound_samples.h"

#include "base/memory.h"
#include "decode/recording.h"
#include "image/symbols/symbols.h"

#include <stdatomic.h>

enum {
    BATCH_SAMPLES = 256,
    /* Enough to keep the others busy while one loads the kernel's symbols. */
    BATCHES = 64,
};

struct batched_sample {
    struct sideband_event sample; /* its pointers are stale */
    struct user_state user;
    size_t chain_start; /* in the batch's addresses */
};

struct batch {
    struct batched_sample samples[BATCH_SAMPLES];
    size_t count;
    VECTOR(uint64_t) addresses;
};

struct unwinding_worker {
    struct unwinder unwinder;
    char apart[64]; /* from the next worker's cache line */
};

struct unwinding {
    const struct recording *recording;
    void (*visit)(void *context, const struct sideband_event *sample);
    void *context;
    struct work_queue *queue;
    struct batch *filling;
    struct unwinding_worker *workers;
    atomic_bool has_kernel_loader; /* a second would only wait for the first */
};

static void keep_chain(struct batch *batch, struct batched_sample *batched, const uint64_t *chain,
                       size_t length)
{
    batched->chain_start = batch->addresses.count;
    batched->sample.chain_length = length;
    vector_reserve(&batch->addresses, batched->chain_start + length);
    batch->addresses.count += length;
    memcpy(batch->addresses.items + batched->chain_start, chain, length * sizeof *chain);
}

/* The caller's thread would otherwise load them, with the workers idle. */
static void load_kernel_symbols(const struct address_space *space,
                                const struct sideband_event *sample)
{
    const struct mapping *mapping = address_space_find(space, sample->chain[0], sample->time);
    const struct image *image = mapping ? mapping_code(mapping).image : NULL;
    size_t count;
    if (image)
        symbols_all(image, &count);
}

static void unwind_batch(void *context, unsigned worker, void *job)
{
    struct unwinding *unwinding = context;
    struct unwinder *unwinder = &unwinding->workers[worker].unwinder;
    struct batch *batch = job;
    for (struct batched_sample *each = batch->samples; each < batch->samples + batch->count;
         each++) {
        struct sideband_event *sample = &each->sample;
        const struct address_space *space =
            recording_space(unwinding->recording, sample->pid, sample->time);
        sample->chain = batch->addresses.items + each->chain_start;
        if (sample->kernel_length && !atomic_exchange(&unwinding->has_kernel_loader, true))
            load_kernel_symbols(space, sample);
        if (!sample->user)
            continue;
        sample->user = &each->user;
        unwinder_complete(unwinder, space, sample);
        keep_chain(batch, each, unwinder->chain.items, unwinder->chain.count);
    }
}

/* Returns the oldest batch, emptied; or NULL if there is none. */
static struct batch *visit_batch(struct unwinding *unwinding)
{
    struct batch *batch = work_queue_take(unwinding->queue);
    if (!batch)
        return NULL;
    for (struct batched_sample *each = batch->samples; each < batch->samples + batch->count;
         each++) {
        each->sample.chain = batch->addresses.items + each->chain_start;
        unwinding->visit(unwinding->context, &each->sample);
    }
    batch->count = batch->addresses.count = 0;
    return batch;
}

static void add_sample(void *context, const struct sideband_event *event)
{
    struct unwinding *unwinding = context;
    if (event->kind != SIDEBAND_SAMPLE || !event->tid)
        return;
    if (!unwinding->filling)
        unwinding->filling = work_queue_is_full(unwinding->queue)
                                 ? visit_batch(unwinding)
                                 : xcalloc(1, sizeof *unwinding->filling);
    struct batch *batch = unwinding->filling;
    struct batched_sample *batched = &batch->samples[batch->count++];
    batched->sample = *event;
    if (event->user)
        batched->user = *event->user;
    keep_chain(batch, batched, event->chain, event->chain_length);
    if (batch->count == BATCH_SAMPLES) {
        work_queue_add(unwinding->queue, batch);
        unwinding->filling = NULL;
    }
}

struct stack_endings
unwound_samples_each(const struct recording *recording, struct workers *workers,
                     void (*visit)(void *context, const struct sideband_event *sample),
                     void *context)
{
    struct unwinding unwinding = {recording, visit, context,
                                  .workers =
                                      xcalloc(workers_count(workers), sizeof *unwinding.workers)};
    unsigned count = workers_count(workers);
    unwinding.queue = work_queue_new(workers, (struct work){unwind_batch, NULL, &unwinding,
                                                            count > 1 ? 2 + BATCHES / count : 1});
    sideband_each(recording, add_sample, &unwinding);
    if (unwinding.filling)
        work_queue_add(unwinding.queue, unwinding.filling);
    for (struct batch *batch; (batch = visit_batch(&unwinding)); free(batch))
        vector_free(&batch->addresses);
    work_queue_free(unwinding.queue);

    struct stack_endings endings = {0};
    for (unsigned i = 0; i < count; i++) {
        struct unwinder *unwinder = &unwinding.workers[i].unwinder;
        for (size_t ending = 0; ending < STACK_ENDINGS; ending++)
            endings.counts[ending] += unwinder->endings.counts[ending];
        unwinder_free(unwinder);
    }
    free(unwinding.workers);
    return endings;
}
