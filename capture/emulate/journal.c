#include "capture/emulate/journal.h"

#include "base/files/file.h"
#include "base/map.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The file is sparse. It may grow to half of the free space, which leaves room for the output. */
static size_t choose_size(int descriptor)
{
    uint64_t size = UINT64_C(64) << 30;
    struct statvfs disk;
    struct rlimit limit;
    if (fstatvfs(descriptor, &disk) == 0 && disk.f_blocks)
        size = LESSER(size, (uint64_t)disk.f_bavail * disk.f_frsize / 2);
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0)
        size = LESSER(size, limit.rlim_cur);
    if (getrlimit(RLIMIT_AS, &limit) == 0)
        size = LESSER(size, limit.rlim_cur / 4);
    return size - size % JOURNAL_CHUNK_SIZE;
}

static bool map_file(struct journal *journal)
{
    journal->size = choose_size(journal->descriptor);
    errno = journal->size < 2 * (size_t)JOURNAL_CHUNK_SIZE
                ? ENOSPC
                : posix_fallocate(journal->descriptor, 0, sizeof *journal->header);
    if (errno || ftruncate(journal->descriptor, (off_t)journal->size) != 0)
        return false;
    void *bytes =
        mmap(NULL, journal->size, PROT_READ | PROT_WRITE, MAP_SHARED, journal->descriptor, 0);
    if (bytes == MAP_FAILED)
        return false;
    madvise(bytes, journal->size, MADV_RANDOM);
    journal->header = bytes;
    return true;
}

struct journal *journal_create(enum machine machine, struct error *error)
{
    int descriptor = file_open_scratch(error);
    if (descriptor < 0)
        return NULL;
    struct journal *journal = xcalloc(1, sizeof *journal);
    journal->descriptor = descriptor;
    journal->machine = machine;
    journal->end_time = UINT64_MAX;
    if (!map_file(journal)) {
        file_scratch_failed(error);
        journal_free(journal);
        return NULL;
    }
    journal->path = xasprintf("/proc/%d/fd/%d", getpid(), descriptor);
    journal->header->version = JOURNAL_VERSION;
    journal->header->recorder = getpid();
    return journal;
}

void journal_free(struct journal *journal)
{
    if (!journal)
        return;
    if (journal->header)
        munmap(journal->header, journal->size);
    close(journal->descriptor);
    VECTOR_EACH (thread, &journal->threads)
        vector_free(&thread->parts);
    vector_free(&journal->threads);
    vector_free(&journal->blocks);
    vector_free(&journal->maps);
    free(journal->path);
    free(journal);
}

void journal_release(const struct log_part *part)
{
    const char *chunk = (const char *)part->start - offsetof(struct journal_chunk, words);
    madvise((void *)chunk, JOURNAL_CHUNK_SIZE, MADV_DONTNEED);
}

static void index_note(struct journal *journal, struct journal_thread *thread,
                       const struct note *note)
{
    const struct note_define *definition = (const void *)note;
    thread->last_time = note->time;
    switch (note->kind) {
    case NOTE_START:
        thread->start = (const void *)note;
        break;
    case NOTE_DEFINE:
        if (definition->number < journal->blocks.count)
            journal->blocks.items[definition->number] =
                block_from_note(definition, journal->machine);
        break;
    case NOTE_SYSCALL:
        thread->has_exited = ((const struct note_number *)note)->number == SYSCALL_EXIT_THREAD;
        break;
    case NOTE_MAP:
    case NOTE_IMAGE:
        vector_push(&journal->maps, (const struct note_map *)note);
        break;
    default:
        break;
    }
}

static void index_chunk(struct journal *journal, struct journal_thread *thread,
                        const struct journal_chunk *chunk)
{
    const uint32_t *at = chunk->words, *end = at + JOURNAL_CHUNK_WORDS;
    for (;;) {
        uint64_t elapsed = 0;
        for (; at < end && *at >= JOURNAL_DELTA_LIMIT; at++)
            elapsed += *at % JOURNAL_DELTA_LIMIT;
        thread->last_time += elapsed;
        const struct note *note = (const void *)at;
        if ((size_t)(end - at) < sizeof *note / 4 || !note->kind ||
            note->kind >= JOURNAL_DELTA_LIMIT || !note->words || note->words > (size_t)(end - at))
            break;
        index_note(journal, thread, note);
        at += note->words;
    }
    vector_push(&thread->parts, (struct log_part){chunk->words, at});
    journal_release(vector_last(&thread->parts));
}

/* Groups the logs into programs. A program's threads die with the last of them. */
static void settle_ends(struct journal *journal)
{
    struct journal_thread *threads = journal->threads.items;
    struct map processes = {0}, ends = {0};
    for (uint32_t number = 1; number < journal->threads.count; number++) {
        struct journal_thread *thread = &threads[number];
        if (!thread->start)
            continue;
        uint64_t pid = (uint32_t)thread->start->pid;
        uint32_t earlier = (uint32_t)map_get(&processes, pid, 0);
        if (earlier && thread->start->reason == START_EXEC)
            threads[earlier].is_replaced = true;
        thread->process = earlier && thread->start->reason == START_THREAD ? earlier : number;
        map_set(&processes, pid, 0, thread->process);
        if (thread->last_time > map_get(&ends, thread->process, 0))
            map_set(&ends, thread->process, 0, thread->last_time);
    }
    VECTOR_EACH (thread, &journal->threads)
        thread->end_time =
            thread->has_exited ? thread->last_time : map_get(&ends, thread->process, 0);
    map_free(&processes);
    map_free(&ends);
}

/* When the journal fills, threads stop logging one by one. The first to stop ends the recording. */
static void cut_where_full(struct journal *journal)
{
    enum {
        LARGEST_COMMON_NOTE = 16
    };
    VECTOR_EACH (thread, &journal->threads) {
        const struct log_part *part = thread->parts.count ? vector_last(&thread->parts) : NULL;
        if (part && part->end - part->start > JOURNAL_CHUNK_WORDS - LARGEST_COMMON_NOTE)
            journal->end_time = LESSER(journal->end_time, thread->last_time);
    }
}

void journal_close(struct journal *journal)
{
    struct journal_header *header = journal->header;
    header->is_closed = true;
    size_t chunks = LESSER(header->chunk_count + (size_t)1, journal->size / JOURNAL_CHUNK_SIZE);
    vector_cover(&journal->threads, header->thread_count);
    vector_cover(&journal->blocks, header->block_count);
    for (size_t i = 1; i < chunks; i++) {
        /* Touching a chunk that the disk had no room for could raise SIGBUS. */
        uint32_t number = 0;
        if (pread(journal->descriptor, &number, sizeof number, (off_t)(i * JOURNAL_CHUNK_SIZE)) >
                0 &&
            number && number < journal->threads.count)
            index_chunk(journal, &journal->threads.items[number],
                        (struct journal_chunk *)header + i);
    }
    settle_ends(journal);
    if (header->troubles & TROUBLE_FULL)
        cut_where_full(journal);
}
