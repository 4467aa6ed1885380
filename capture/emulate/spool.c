#include "capture/emulate/spool.h"

#include "base/file.h"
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
    return size - size % SPOOL_CHUNK_SIZE;
}

static bool map_file(struct spool *spool)
{
    spool->size = choose_size(spool->descriptor);
    errno = spool->size < 2 * (size_t)SPOOL_CHUNK_SIZE
                ? ENOSPC
                : posix_fallocate(spool->descriptor, 0, sizeof *spool->header);
    if (errno || ftruncate(spool->descriptor, (off_t)spool->size) != 0)
        return false;
    void *bytes = mmap(NULL, spool->size, PROT_READ | PROT_WRITE, MAP_SHARED, spool->descriptor, 0);
    if (bytes == MAP_FAILED)
        return false;
    madvise(bytes, spool->size, MADV_RANDOM);
    spool->header = bytes;
    return true;
}

struct spool *spool_create(enum machine machine, struct error *error)
{
    int descriptor = file_open_scratch(error);
    if (descriptor < 0)
        return NULL;
    struct spool *spool = xcalloc(1, sizeof *spool);
    spool->descriptor = descriptor;
    spool->machine = machine;
    spool->end_time = UINT64_MAX;
    if (!map_file(spool)) {
        file_scratch_failed(error);
        spool_free(spool);
        return NULL;
    }
    spool->path = xasprintf("/proc/%d/fd/%d", getpid(), descriptor);
    spool->header->version = SPOOL_VERSION;
    return spool;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    if (spool->header)
        munmap(spool->header, spool->size);
    close(spool->descriptor);
    VECTOR_EACH (thread, &spool->threads)
        vector_free(&thread->parts);
    vector_free(&spool->threads);
    vector_free(&spool->blocks);
    vector_free(&spool->maps);
    free(spool->path);
    free(spool);
}

void spool_release(const struct log_part *part)
{
    const char *chunk = (const char *)part->start - offsetof(struct spool_chunk, words);
    madvise((void *)chunk, SPOOL_CHUNK_SIZE, MADV_DONTNEED);
}

static void index_note(struct spool *spool, struct spool_thread *thread, const struct note *note)
{
    const struct note_define *definition = (const void *)note;
    thread->last_time = note->time;
    switch (note->kind) {
    case NOTE_START:
        thread->start = (const void *)note;
        break;
    case NOTE_DEFINE:
        if (definition->number < spool->blocks.count)
            spool->blocks.items[definition->number] = block_from_note(definition, spool->machine);
        break;
    case NOTE_SYSCALL:
        thread->has_exited = ((const struct note_number *)note)->number == SYSCALL_EXIT_THREAD;
        break;
    case NOTE_MAP:
    case NOTE_IMAGE:
        vector_push(&spool->maps, (const struct note_map *)note);
        break;
    default:
        break;
    }
}

static void index_chunk(struct spool *spool, struct spool_thread *thread,
                        const struct spool_chunk *chunk)
{
    const uint32_t *at = chunk->words, *end = at + SPOOL_CHUNK_WORDS;
    for (;;) {
        uint64_t elapsed = 0;
        for (; at < end && *at >= SPOOL_DELTA_LIMIT; at++)
            elapsed += *at % SPOOL_DELTA_LIMIT;
        thread->last_time += elapsed;
        const struct note *note = (const void *)at;
        if ((size_t)(end - at) < sizeof *note / 4 || !note->kind ||
            note->kind >= SPOOL_DELTA_LIMIT || !note->words || note->words > (size_t)(end - at))
            break;
        index_note(spool, thread, note);
        at += note->words;
    }
    vector_push(&thread->parts, (struct log_part){chunk->words, at});
    spool_release(vector_last(&thread->parts));
}

/* Groups the logs into programs. A program's threads die with the last of them. */
static void settle_ends(struct spool *spool)
{
    struct spool_thread *threads = spool->threads.items;
    struct map processes = {0}, ends = {0};
    for (uint32_t number = 1; number < spool->threads.count; number++) {
        struct spool_thread *thread = &threads[number];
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
    VECTOR_EACH (thread, &spool->threads)
        thread->end_time =
            thread->has_exited ? thread->last_time : map_get(&ends, thread->process, 0);
    map_free(&processes);
    map_free(&ends);
}

/* When the spool fills, threads stop logging one by one. The first to stop ends the recording. */
static void cut_where_full(struct spool *spool)
{
    enum {
        LARGEST_COMMON_NOTE = 16
    };
    VECTOR_EACH (thread, &spool->threads) {
        const struct log_part *part = thread->parts.count ? vector_last(&thread->parts) : NULL;
        if (part && part->end - part->start > SPOOL_CHUNK_WORDS - LARGEST_COMMON_NOTE)
            spool->end_time = LESSER(spool->end_time, thread->last_time);
    }
}

void spool_close(struct spool *spool)
{
    struct spool_header *header = spool->header;
    header->is_closed = true;
    size_t chunks = LESSER(header->chunk_count + (size_t)1, spool->size / SPOOL_CHUNK_SIZE);
    vector_cover(&spool->threads, header->thread_count);
    vector_cover(&spool->blocks, header->block_count);
    for (size_t i = 1; i < chunks; i++) {
        /* Touching a chunk that the disk had no room for could raise SIGBUS. */
        uint32_t number = 0;
        if (pread(spool->descriptor, &number, sizeof number, (off_t)(i * SPOOL_CHUNK_SIZE)) > 0 &&
            number && number < spool->threads.count)
            index_chunk(spool, &spool->threads.items[number], (struct spool_chunk *)header + i);
    }
    settle_ends(spool);
    if (header->troubles & TROUBLE_FULL)
        cut_where_full(spool);
}
