#include "reconstruct/go/inference/ring_moves.h"

#include "base/memory.h"
#include "reconstruct/go/inference/queues.h"
#include "reconstruct/go/lookahead.h"

/* Watched events that may be read. More are earned with each stop and wake, so that time stays
 * linear. They are needed where a victim stalls. */
enum {
    LEAST_READ = 512,
    READ_PER_STEP = 32,
    MOST_READ = 1 << 16,
};

void ring_moves_begin(struct ring_moves *moves, const struct go_thread *thread)
{
    moves->threads[0] = thread;
    moves->thread_count = 1;
    moves->is_open = false;
    for (unsigned rank = 0; rank < 3; rank++)
        VECTOR_EACH (other, &thread->process->threads)
            if (*other != thread && moves->thread_count < RING_MOVES_MAX_THREADS &&
                rank == ((*other)->queues.local.ring.count ? 0
                         : (*other)->proc.number           ? 1
                                                           : 2))
                moves->threads[moves->thread_count++] = *other;
}

static void read_on(struct ring_reader *reader)
{
    while ((reader->next = lookahead_next(&reader->lookahead)) &&
           !(reader->next->flags & FLOW_PINNED))
        continue;
}

static void open_readers(struct ring_moves *moves)
{
    const struct go_thread *first = moves->threads[0];
    struct go_process *process = first->process;
    struct threads *threads = process->scheduler->threads;
    uint64_t earned = (process->steps - process->steps_at_ring_read) * READ_PER_STEP;
    process->ring_read_credit =
        GREATER(LESSER(process->ring_read_credit + earned, MOST_READ), LEAST_READ);
    process->steps_at_ring_read = process->steps;
    moves->is_open = true;
    for (size_t i = 0; i < moves->thread_count; i++) {
        const struct go_thread *thread = moves->threads[i];
        struct ring_reader *reader = &moves->readers[i];
        *reader = (struct ring_reader){.lookahead = threads_look_ahead(threads, first->flow),
                                       .copied = thread->queues.copied,
                                       .batch = thread->queues.batch.count,
                                       .has_fetched = thread->queues.choice == CHOICE_GLOBAL};
        if (i == 0 || threads_look_across(threads, first->flow, thread->flow, &reader->lookahead))
            read_on(reader);
    }
}

/* Returns whether the reader's next event is a move. */
static bool interpret(struct scheduler *scheduler, struct ring_reader *reader,
                      struct ring_move *move)
{
    enum site site = site_passed(reader->next);
    enum role role = scheduler_role_entered(scheduler, reader->next);
    size_t count = 1;
    if (site == SITE_PUT_RING) {
        /* Up to Go 1.24, a batch from the global queue goes in one by one. */
        reader->batch = 0;
        move->kind = RING_PUT;
    } else if (role == ROLE_QUEUE_BATCH) {
        count = reader->batch;
        move->kind = RING_PUT;
    } else if (site == SITE_GET_RING || site == SITE_STEAL_RING) {
        count = go_lookahead_shows_success(scheduler, reader->lookahead)
                    ? GREATER(reader->copied, 1)
                    : 0;
        reader->copied = 0;
        move->kind = site == SITE_GET_RING ? RING_GET : RING_STEAL;
    } else if (role == ROLE_STEAL_WORK) {
        move->kind = RING_EMPTY;
    } else {
        count = 0;
        reader->copied += site == SITE_STEAL_COPY;
        reader->batch +=
            site == SITE_WAKE_TO_BATCH || (site == SITE_GET_GLOBAL && reader->has_fetched);
        reader->batch -= site == SITE_BATCH_TO_GLOBAL && reader->batch;
        reader->has_fetched |= site == SITE_GET_GLOBAL;
    }
    if (role == ROLE_EXECUTE || role == ROLE_QUEUE_BATCH) {
        reader->copied = reader->batch = 0;
        reader->has_fetched = false;
    }
    move->count = (uint16_t)LESSER(count, RING_SIZE);
    return count > 0;
}

bool ring_moves_next(struct ring_moves *moves, struct ring_move *move)
{
    struct go_process *process = moves->threads[0]->process;
    if (!moves->is_open)
        open_readers(moves);
    while (process->ring_read_credit) {
        process->ring_read_credit--;
        struct ring_reader *first = NULL;
        for (struct ring_reader *reader = moves->readers;
             reader < moves->readers + moves->thread_count; reader++)
            if (reader->next && (!first || reader->next->time < first->next->time))
                first = reader;
        if (!first)
            break;
        move->thread = (size_t)(first - moves->readers);
        bool is_move = interpret(process->scheduler, first, move);
        read_on(first);
        if (is_move)
            return true;
    }
    return false;
}
