#include "base/files/spool.h"

#include "base/files/fingerprint.h"
#include "base/files/inputs.h"

#include <errno.h>
#include <unistd.h>

enum {
    MEMORY_LIMIT = 1 << 20
};

static bool flush(struct spool *spool, struct error *error)
{
    if (!spool->has_file && (spool->descriptor = file_open_scratch(error)) < 0)
        return false;
    spool->has_file = true;
    if (!file_write_all(spool->descriptor, spool->pending.bytes, spool->pending.size))
        return file_scratch_failed(error);
    spool->pending.size = 0;
    return true;
}

bool spool_append(struct spool *spool, const void *bytes, size_t size, struct error *error)
{
    buffer_append(&spool->pending, bytes, size);
    spool->size += size;
    size_t limit = spool->memory_limit && !spool->has_file ? spool->memory_limit : MEMORY_LIMIT;
    return spool->pending.size < limit || flush(spool, error);
}

bool spool_append_stream(struct spool *spool, int descriptor, const char *name, struct error *error)
{
    uint8_t block[64 * 1024];
    inputs_add_stream();
    if (fingerprint_in_progress())
        fingerprint_in_progress()->is_unknown = true;
    for (ssize_t size; (size = read(descriptor, block, sizeof block)) != 0;) {
        if (size < 0 && errno != EINTR)
            return error_set(error, "cannot read %s: %s", name, strerror(errno));
        if (size > 0 && !spool_append(spool, block, (size_t)size, error))
            return false;
    }
    return true;
}

bool spool_finish(struct spool *spool, struct cursor *bytes, struct error *error)
{
    if (!spool->has_file) {
        *bytes = cursor_of(spool->pending.bytes, spool->pending.size);
        return true;
    }
    if (!flush(spool, error) ||
        !file_map_scratch(&spool->mapped, spool->descriptor, "a temporary file", error))
        return false;
    buffer_free(&spool->pending);
    close(spool->descriptor);
    spool->has_file = false;
    *bytes = cursor_of(spool->mapped.bytes, spool->mapped.size);
    return true;
}

void spool_free(struct spool *spool)
{
    if (spool->has_file)
        close(spool->descriptor);
    file_unmap(&spool->mapped);
    buffer_free(&spool->pending);
    *spool = (struct spool){0};
}
