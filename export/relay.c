#include "export/relay.h"

#include "base/memory.h"
#include "base/thread.h"

enum {
    BATCH_EVENTS = 8192,
    BATCHES = 8,
};

struct batch {
    size_t count;
    struct timeline_event events[BATCH_EVENTS];
};

struct relay {
    struct timeline_sink sink;
    struct timeline_sink *target;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t filled, emptied; /* counts of batches */
    bool is_finishing;
    struct batch batches[BATCHES];
};

static void *pass_on(void *context)
{
    struct relay *relay = context;
    pthread_mutex_lock(&relay->lock);
    while (relay->emptied < relay->filled || !relay->is_finishing) {
        if (relay->emptied == relay->filled) {
            pthread_cond_wait(&relay->changed, &relay->lock);
            continue;
        }
        struct batch *batch = &relay->batches[relay->emptied % BATCHES];
        pthread_mutex_unlock(&relay->lock);
        relay->target->events(relay->target, batch->events, batch->count);
        batch->count = 0;
        pthread_mutex_lock(&relay->lock);
        relay->emptied++;
        pthread_cond_broadcast(&relay->changed);
    }
    pthread_mutex_unlock(&relay->lock);
    return NULL;
}

/* Hands over the batch being filled, and waits until the next is free. */
static void hand_over(struct relay *relay, bool is_last)
{
    pthread_mutex_lock(&relay->lock);
    relay->filled++;
    relay->is_finishing = is_last;
    pthread_cond_broadcast(&relay->changed);
    while (relay->filled - relay->emptied == BATCHES)
        pthread_cond_wait(&relay->changed, &relay->lock);
    pthread_mutex_unlock(&relay->lock);
}

static void take_events(struct timeline_sink *sink, const struct timeline_event *events,
                        size_t count)
{
    struct relay *relay = (struct relay *)sink;
    while (count) {
        struct batch *batch = &relay->batches[relay->filled % BATCHES];
        size_t taken = LESSER(count, BATCH_EVENTS - batch->count);
        memcpy(batch->events + batch->count, events, taken * sizeof *events);
        batch->count += taken;
        events += taken;
        count -= taken;
        if (batch->count == BATCH_EVENTS)
            hand_over(relay, false);
    }
}

static void relay_free(struct relay *relay)
{
    pthread_cond_destroy(&relay->changed);
    pthread_mutex_destroy(&relay->lock);
    free(relay);
}

struct timeline_sink *relay_start(struct timeline_sink *target)
{
    struct relay *relay = xcalloc(1, sizeof *relay);
    relay->sink.events = take_events;
    relay->target = target;
    pthread_mutex_init(&relay->lock, NULL);
    pthread_cond_init(&relay->changed, NULL);
    if (thread_start(&relay->thread, pass_on, relay))
        return &relay->sink;
    relay_free(relay);
    return NULL;
}

void relay_finish(struct timeline_sink *sink)
{
    struct relay *relay = (struct relay *)sink;
    if (!relay)
        return;
    hand_over(relay, true);
    pthread_join(relay->thread, NULL);
    relay_free(relay);
}
