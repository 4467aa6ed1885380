#include "base/files/prefault.h"

#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

/* It is only advice: where it fails, the reader takes the faults. */
static void populate(void *context, unsigned worker, void *job)
{
    (void)context, (void)worker;
    const struct cursor *share = job;
    size_t skew = (uintptr_t)share->at % (size_t)getpagesize();
    madvise((void *)(share->at - skew), share->left + skew, MADV_POPULATE_READ);
}

void prefault_start(struct prefault *prefault, struct workers *workers, struct cursor bytes)
{
    size_t count = LESSER(workers_count(workers), COUNT_OF(prefault->shares));
    size_t size = bytes.left / count;
    prefault->queue = work_queue_new(workers, (struct work){populate, NULL, NULL, 1});
    for (size_t i = 1; i < count; i++) {
        prefault->shares[i] = cursor_slice(bytes, i * size, size);
        work_queue_add(prefault->queue, &prefault->shares[i]);
    }
}
