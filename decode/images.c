#include "decode/images.h"

#include "decode/processes.h"
#include "decode/storage.h"

/* NULL for an image that came with the recording; `number` then counts among those. */
static struct code_file *named_file(const struct recording *recording, size_t *number)
{
    size_t count;
    struct code_file *const *files = code_files_all(recording->storage->code, &count);
    if (*number < count)
        return files[*number];
    *number -= count;
    return NULL;
}

size_t recording_image_count(const struct recording *recording)
{
    size_t files, kept;
    code_files_all(recording->storage->code, &files);
    processes_images(recording->processes, &kept);
    return files + recording->storage->images.count + kept;
}

bool recording_image_is_used(const struct recording *recording, size_t number)
{
    struct code_file *file = named_file(recording, &number);
    return !file || code_file_is_searched(file);
}

const struct image *recording_image(const struct recording *recording, size_t number)
{
    struct code_file *file = named_file(recording, &number);
    if (file)
        return code_file_open(file)->image;
    const struct input_storage *storage = recording->storage;
    if (number < storage->images.count)
        return storage->images.items[number].image;
    size_t count;
    return processes_images(recording->processes, &count)[number - storage->images.count];
}

/* The recording's own fingerprint covers what came with it. */
uint64_t recording_image_fingerprint(const struct recording *recording, size_t number)
{
    struct code_file *file = named_file(recording, &number);
    return file ? code_file_open(file)->fingerprint : 0;
}
