#include "base/files/fingerprint.h"

#include "base/hash.h"

#include <string.h>

static _Thread_local struct fingerprint *in_progress;

void fingerprint_begin(struct fingerprint *fingerprint)
{
    *fingerprint = (struct fingerprint){.outer = in_progress};
    in_progress = fingerprint;
}

void fingerprint_end(struct fingerprint *fingerprint)
{
    in_progress = fingerprint->outer;
    fingerprint->outer = NULL;
}

struct fingerprint *fingerprint_in_progress(void)
{
    return in_progress;
}

void fingerprint_add_number(struct fingerprint *fingerprint, uint64_t number)
{
    uint8_t both[2 * sizeof number];
    memcpy(both, &fingerprint->hash, sizeof number);
    memcpy(both + sizeof number, &number, sizeof number);
    fingerprint->hash = hash_bytes(both, sizeof both);
}

void fingerprint_add(struct fingerprint *fingerprint, const void *bytes, size_t size)
{
    fingerprint_add_number(fingerprint, hash_bytes(bytes, size));
}

void fingerprint_add_text(struct fingerprint *fingerprint, const char *text)
{
    fingerprint_add(fingerprint, text, text ? strlen(text) + 1 : 0);
}

void fingerprint_add_file(struct fingerprint *fingerprint, const struct stat *status)
{
    const uint64_t identity[] = {status->st_dev,
                                 status->st_ino,
                                 (uint64_t)status->st_size,
                                 (uint64_t)status->st_mtim.tv_sec,
                                 (uint64_t)status->st_mtim.tv_nsec,
                                 (uint64_t)status->st_ctim.tv_sec,
                                 (uint64_t)status->st_ctim.tv_nsec};
    for (size_t i = 0; i < sizeof identity / sizeof *identity; i++)
        fingerprint_add_number(fingerprint, identity[i]);
    fingerprint->size += (uint64_t)status->st_size;
}
