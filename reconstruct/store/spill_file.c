#include "reconstruct/store/spill_file.h"

#include "base/files/file.h"

#include <errno.h>
#include <unistd.h>

void spill_file_write(struct spill_file *file, const void *bytes, size_t size, uint64_t offset)
{
    if (!file->is_open && !file->failed) {
        file->descriptor = file_open_scratch(&file->failure);
        file->is_open = file->descriptor >= 0;
        file->failed = !file->is_open;
    }
    if (!file->failed && !file_write_all_at(file->descriptor, bytes, size, offset))
        file->failed = !file_scratch_failed(&file->failure);
}

void spill_file_read(struct spill_file *file, void *bytes, size_t size, uint64_t offset)
{
    errno = EIO;
    if (!file->failed && pread(file->descriptor, bytes, size, (off_t)offset) != (ssize_t)size)
        file->failed = !file_scratch_failed(&file->failure);
}

bool spill_file_check(const struct spill_file *file, struct error *error)
{
    if (file->failed)
        *error = file->failure;
    return !file->failed;
}

void spill_file_close(struct spill_file *file)
{
    if (file->is_open)
        close(file->descriptor);
}
