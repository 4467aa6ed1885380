#include "tests/support/truth.h"

const struct truth_record *truth_next(struct truth *truth)
{
    if (!truth->rest.left)
        return NULL;
    const struct truth_record *record = (const void *)cursor_bytes(&truth->rest, sizeof *record);
    if (record)
        cursor_bytes(&truth->rest, record->depth * sizeof(uint64_t));
    return truth->rest.overrun ? NULL : record;
}

bool truth_open(struct truth *truth, const char *path, struct error *error)
{
    if (!file_map(&truth->file, path, error))
        return false;
    truth->rest = cursor_of(truth->file.bytes, truth->file.size);
    const uint8_t *magic = cursor_bytes(&truth->rest, strlen(TRUTH_MAGIC));
    struct truth trial = *truth;
    while (truth_next(&trial))
        continue;
    if (magic && memcmp(magic, TRUTH_MAGIC, strlen(TRUTH_MAGIC)) == 0 && !trial.rest.overrun)
        return true;
    truth_close(truth);
    return error_set(error, "%s is not a whole truth file", path);
}

void truth_close(struct truth *truth)
{
    file_unmap(&truth->file);
}
