#include "capture/emulate/plugin/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

_Thread_local struct thread_log thread_log;
struct journal_header *journal;
static size_t chunk_limit;

bool log_attach(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct stat status;
    void *bytes = MAP_FAILED;
    if (fstat(descriptor, &status) == 0 && status.st_size >= JOURNAL_CHUNK_SIZE)
        bytes =
            mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    if (bytes == MAP_FAILED)
        return false;
    /* Otherwise each fault reads ahead through megabytes of hole. */
    madvise(bytes, (size_t)status.st_size, MADV_RANDOM);
    journal = bytes;
    chunk_limit = (size_t)status.st_size / JOURNAL_CHUNK_SIZE;
    return journal->version == JOURNAL_VERSION;
}

static struct journal_chunk *claim_chunk(void)
{
    if (journal->is_closed || journal->troubles & TROUBLE_FULL)
        return NULL;
    size_t index = ++journal->chunk_count;
    /* Populating turns a full disk from a SIGBUS into an error. Old kernels say EINVAL. */
    if (index < chunk_limit) {
        struct journal_chunk *chunk = (struct journal_chunk *)journal + index;
        if (madvise(chunk, sizeof *chunk, MADV_POPULATE_WRITE) == 0 || errno == EINVAL)
            return chunk;
    }
    journal->troubles |= TROUBLE_FULL;
    return NULL;
}

static bool take_chunk(struct thread_log *log)
{
    int saved_errno = errno;
    if (log->end)
        madvise((struct journal_chunk *)log->end - 1, JOURNAL_CHUNK_SIZE, MADV_DONTNEED);
    struct journal_chunk *chunk = claim_chunk();
    errno = saved_errno;
    log->has_ended = !chunk;
    log->next = chunk ? chunk->words : NULL;
    log->end = chunk ? chunk->words + JOURNAL_CHUNK_WORDS : NULL;
    if (chunk)
        chunk->thread = log->number;
    return chunk;
}

void *log_reserve(size_t size)
{
    struct thread_log *log = &thread_log;
    size_t words = (size + 3) / 4;
    if (log->has_ended || ((size_t)(log->end - log->next) < words && !take_chunk(log)))
        return NULL;
    struct note *note = (struct note *)log->next;
    note->words = (uint32_t)words;
    return note;
}

void log_commit(struct note *note, enum note_kind kind, uint64_t time)
{
    struct thread_log *log = &thread_log;
    note->time = time;
    /* The kind comes last, so that a thread killed here leaves no half note. */
    __atomic_store_n(log->next, kind, __ATOMIC_RELEASE);
    log->next += note->words;
    log->time = time;
}

void log_number(enum note_kind kind, uint64_t time, uint32_t number)
{
    struct note_number *note = log_reserve(sizeof *note);
    if (note) {
        note->number = number;
        log_commit(&note->note, kind, time);
    }
}

void log_start(enum start_reason reason, uint32_t parent)
{
    thread_log = (struct thread_log){.number = ++journal->thread_count};
    struct note_start *start = log_reserve(sizeof *start);
    if (start) {
        start->reason = reason;
        start->pid = getpid();
        start->tid = gettid();
        start->parent = parent;
        log_commit(&start->note, NOTE_START, log_clock());
    }
}
