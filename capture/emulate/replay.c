#include "capture/emulate/replay.h"

#include "base/heap.h"
#include "base/memory.h"
#include "capture/emulate/random.h"

/* In nanoseconds. */
enum {
    TIME_SLICE = 4000000,
    STALL = 500000,        /* a block this slow means that the host preempted the thread */
    SHORT_SYSCALL = 20000, /* a thread keeps its CPU through one */
    SWITCH_COST = 400,     /* from a switch in to the first instruction */
    CPU_REST = 2000,       /* from a switch out to the next switch in */
};

enum {
    ENTRY_END = 0
}; /* among enum note_kind */

struct entry {
    uint32_t kind;
    uint64_t time;
    const struct block *block;
    const struct note *note;
};

struct thread {
    struct heap_node turn; /* at the time of its next entry */
    const struct journal_thread *log;
    size_t part;
    const uint32_t *at, *end;
    struct entry next;
    uint64_t time;             /* of the last entry played */
    const struct block *block; /* running now; NULL in the kernel */
    bool has_cpu;
    uint32_t cpu;
    uint64_t slice_end;
};

struct player {
    const struct journal *journal;
    const struct replay_options *options;
    struct heap turns;
    VECTOR(uint64_t) cpu_free_at; /* UINT64_MAX while in use */
    uint64_t random, unexplained;
};

static void set_next_block(const struct player *player, struct thread *thread, uint32_t number)
{
    thread->next.kind = NOTE_BLOCK;
    thread->next.block =
        &player->journal->blocks.items[number < player->journal->blocks.count ? number : 0];
}

/* Returns false if the log has ended. */
static bool find_words(struct thread *thread)
{
    const struct journal_thread *log = thread->log;
    while (thread->at == thread->end) {
        if (thread->part)
            journal_release(&log->parts.items[thread->part - 1]);
        if (thread->part == log->parts.count)
            return false;
        thread->at = log->parts.items[thread->part].start;
        thread->end = log->parts.items[thread->part++].end;
    }
    return true;
}

/* A handler that loops to its own first instruction looks like another delivery. */
static bool is_false_signal(const struct thread *thread, const struct note *note)
{
    const struct block *block = thread->block;
    return note->kind == NOTE_SIGNAL && ((const struct note_signal *)note)->is_same_frame &&
           block && block->kind >= END_CONDITIONAL && block->kind <= END_JUMP &&
           block->target == ((const struct note_signal *)note)->handler;
}

static void read_entry(const struct player *player, struct thread *thread)
{
    struct entry *next = &thread->next;
    while (find_words(thread)) {
        uint32_t word = *thread->at;
        if (word >= JOURNAL_DELTA_LIMIT) {
            thread->at++;
            next->time += word % JOURNAL_DELTA_LIMIT;
            set_next_block(player, thread, word >> JOURNAL_DELTA_BITS);
            return;
        }
        const struct note *note = (const void *)thread->at;
        thread->at += note->words;
        *next = (struct entry){.kind = note->kind, .time = note->time, .note = note};
        if (note->kind == NOTE_BLOCK)
            set_next_block(player, thread, ((const struct note_number *)note)->number);
        if (note->kind != NOTE_DEFINE && !is_false_signal(thread, note))
            return;
    }
    *next = (struct entry){.kind = ENTRY_END, .time = thread->log->end_time + CPU_REST};
}

static inline void emit(const struct player *player, const struct thread *thread,
                        enum step_kind kind, uint64_t time, uint64_t address)
{
    struct step step = {kind,          time,    thread->log,      thread->cpu,
                        thread->block, address, thread->next.note};
    if (player->options->visit)
        player->options->visit(player->options->context, &step);
}

/* Mostly the thread's last CPU, or one that another thread has just left, as Linux would choose. */
static uint32_t choose_cpu(struct player *player, const struct thread *thread, uint64_t time)
{
    enum {
        MIGRATION_ODDS = 4,
        HAND_OVER_ODDS = 2,
    };
    size_t count = player->cpu_free_at.count, first = thread->cpu;
    if (random_below(&player->random, MIGRATION_ODDS) == 0)
        first = random_below(&player->random, count);
    if (random_below(&player->random, HAND_OVER_ODDS) == 0)
        for (size_t i = 0; i < count; i++) {
            uint64_t free_at = player->cpu_free_at.items[i];
            if (free_at <= time && time - free_at < REPLAY_SWAP_WINDOW - CPU_REST &&
                i != thread->cpu)
                first = i;
        }
    for (size_t i = 0; i < count; i++)
        if (player->cpu_free_at.items[(first + i) % count] <= time)
            return (uint32_t)((first + i) % count);
    /* A CPU needs no rest between two slices of one thread. */
    if (player->cpu_free_at.items[thread->cpu] == thread->time + CPU_REST)
        return thread->cpu;
    vector_push(&player->cpu_free_at, 0);
    return (uint32_t)count;
}

static void switch_in(struct player *player, struct thread *thread, uint64_t time)
{
    uint64_t switch_time = time - LESSER((time - thread->time) / 2, (uint64_t)SWITCH_COST);
    thread->cpu = choose_cpu(player, thread, time);
    thread->has_cpu = true;
    thread->slice_end = time + TIME_SLICE;
    for (size_t i = 0; i < COUNT_OF(player->options->pauses); i++)
        if (player->options->pauses[i] > switch_time)
            thread->slice_end = LESSER(thread->slice_end, player->options->pauses[i]);
    player->cpu_free_at.items[thread->cpu] = UINT64_MAX;
    emit(player, thread, STEP_SWITCH_IN, switch_time, 0);
}

static void switch_out(struct player *player, struct thread *thread, enum step_kind kind)
{
    emit(player, thread, kind, thread->time + 1, 0);
    /* The kernel tells of an exit before the CPU runs another thread. */
    player->cpu_free_at.items[thread->cpu] =
        (kind == STEP_LEAVE_TO_EXIT ? thread->next.time : thread->time) + CPU_REST;
    thread->has_cpu = false;
}

static void leave(const struct player *player, struct thread *thread, enum step_kind kind,
                  uint64_t address)
{
    emit(player, thread, kind, thread->time, address);
    thread->block = NULL;
}

/* Accounts for flow from the running block to `next`. The thread may end up in the kernel. */
static inline void finish_block(struct player *player, struct thread *thread, uint64_t next)
{
    const struct block *block = thread->block;
    if (block_can_reach(block, next) && block->kind != END_SYSCALL) {
        if (block->kind != END_NO_BRANCH)
            emit(player, thread, STEP_BRANCH, thread->time, next);
    } else if (block->kind == END_SYSCALL && next == block->end) {
        leave(player, thread, STEP_SYSCALL, 0);
    } else if (next < block->start || next > block->last) {
        player->unexplained++;
        leave(player, thread, STEP_INTERRUPT, block->last);
    }
    /* Otherwise QEMU went back into the block, to repeat a string instruction or redo a store. */
}

static void interrupt_before(struct player *player, struct thread *thread, uint64_t next)
{
    finish_block(player, thread, next);
    if (thread->block)
        leave(player, thread, STEP_INTERRUPT, next);
}

static void play_signal(struct player *player, struct thread *thread)
{
    const struct note_signal *signal = (const void *)thread->next.note;
    const struct block *block = thread->block;
    if (block->kind == END_TRAP && signal->address == block->end)
        leave(player, thread, STEP_FAULT, block->last);
    else if (signal->is_fault && signal->address >= block->start && signal->address <= block->last)
        leave(player, thread, STEP_FAULT, signal->address);
    else
        interrupt_before(player, thread, signal->address);
}

/* Plays a system call or a signal. A stall before it is spent in the kernel. */
static void play_kernel_entry(struct player *player, struct thread *thread)
{
    if (!thread->block)
        return;
    if (thread->next.time - thread->time < STALL)
        thread->time = thread->next.time;
    if (thread->next.kind == NOTE_SYSCALL)
        leave(player, thread, STEP_SYSCALL, 0);
    else
        play_signal(player, thread);
}

static inline void play_block(struct player *player, struct thread *thread)
{
    const struct entry *next = &thread->next;
    if (!thread->has_cpu)
        switch_in(player, thread, next->time);
    thread->time = next->time;
    if (thread->block)
        finish_block(player, thread, next->block->start);
    if (!thread->block)
        emit(player, thread, STEP_ENTER, next->time, next->block->start);
    thread->block = next->block;
}

static bool is_about_go(uint32_t kind)
{
    return kind >= NOTE_RESUME;
}

/* Takes the CPU away if what comes next is far off. */
static void yield_if_due(struct player *player, struct thread *thread)
{
    enum {
        SHORTEST_SWITCH = 4
    };
    const struct entry *next = &thread->next;
    uint64_t wait = next->time - thread->time;
    if (!thread->has_cpu || is_about_go(next->kind))
        return;
    if (!thread->block) {
        if (next->kind == ENTRY_END && thread->log->has_exited && !thread->log->is_replaced)
            switch_out(player, thread, STEP_LEAVE_TO_EXIT);
        else if (next->kind != NOTE_BLOCK || wait >= SHORT_SYSCALL)
            switch_out(player, thread, STEP_SLEEP);
    } else if (next->kind == ENTRY_END) {
        /* It was killed, and nothing says how much of its last block ran. */
        leave(player, thread, STEP_INTERRUPT, thread->block->start);
        switch_out(player, thread, STEP_SLEEP);
    } else if (next->kind == NOTE_BLOCK && !block_is_trampoline(next->block) &&
               (wait >= STALL || (next->time >= thread->slice_end && wait >= SHORTEST_SWITCH))) {
        interrupt_before(player, thread, next->block->start);
        switch_out(player, thread, STEP_PREEMPT);
    }
}

/* The common case, kept tight: blocks that follow each other on a CPU, up to `limit`. */
static void play_plain_blocks(struct player *player, struct thread *thread, uint64_t limit)
{
    const struct journal *journal = player->journal;
    limit = LESSER(limit, thread->slice_end);
    for (; thread->at != thread->end && *thread->at >= JOURNAL_DELTA_LIMIT; thread->at++) {
        uint64_t time = thread->time + *thread->at % JOURNAL_DELTA_LIMIT;
        uint32_t number = *thread->at >> JOURNAL_DELTA_BITS;
        if (time >= limit || number >= journal->blocks.count)
            break;
        const struct block *block = thread->block, *next = &journal->blocks.items[number];
        if (block->kind < END_CONDITIONAL || !block_can_reach(block, next->start))
            break;
        thread->time = time;
        emit(player, thread, STEP_BRANCH, time, next->start);
        thread->block = next;
    }
    thread->next.time = thread->time;
}

/* Plays the thread's next entry, and more while no other thread has anything before `limit`. */
static void play_turn(struct player *player, struct thread *thread, uint64_t limit)
{
    do {
        if (thread->next.kind == NOTE_BLOCK) {
            play_block(player, thread);
            play_plain_blocks(player, thread, limit + REPLAY_SLACK);
        } else if (thread->next.kind == NOTE_SYSCALL || thread->next.kind == NOTE_SIGNAL) {
            play_kernel_entry(player, thread);
        } else {
            if (!thread->has_cpu)
                thread->time = thread->next.time;
            emit(player, thread, STEP_NOTE, thread->next.time, 0);
        }
        read_entry(player, thread);
        yield_if_due(player, thread);
    } while (thread->has_cpu && thread->next.kind == NOTE_BLOCK &&
             thread->next.time < limit + REPLAY_SLACK);
}

static void queue_turn(struct player *player, struct thread *thread)
{
    thread->turn.key = thread->next.time;
    heap_place(&player->turns, &thread->turn);
}

struct replay_result replay(const struct journal *journal, const struct replay_options *options)
{
    struct player player = {.journal = journal, .options = options, .random = options->seed};
    vector_cover(&player.cpu_free_at, options->cpus - 1);
    struct thread *threads = xcalloc(journal->threads.count, sizeof *threads);
    for (size_t i = 0; i < journal->threads.count; i++) {
        threads[i].turn.tie = i;
        threads[i].log = &journal->threads.items[i];
        threads[i].cpu = (uint32_t)(i % options->cpus);
        if (threads[i].log->start) {
            read_entry(&player, &threads[i]);
            queue_turn(&player, &threads[i]);
        }
    }
    for (struct thread *thread; (thread = (struct thread *)heap_first(&player.turns));) {
        heap_remove(&player.turns, &thread->turn);
        if (thread->next.kind == ENTRY_END) {
            emit(&player, thread, STEP_EXIT, thread->next.time, 0);
            continue;
        }
        const struct heap_node *rival = heap_first(&player.turns);
        play_turn(&player, thread, rival ? rival->key : UINT64_MAX - REPLAY_SLACK);
        queue_turn(&player, thread);
    }
    struct replay_result result = {(uint32_t)player.cpu_free_at.count, player.unexplained};
    free(threads);
    vector_free(&player.turns.nodes);
    vector_free(&player.cpu_free_at);
    return result;
}
