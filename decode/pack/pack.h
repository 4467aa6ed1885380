/* A pack: a recording and all its code in one .tar.zst. docs/inputs.md gives the layout. */
#ifndef DECODE_PACK_PACK_H
#define DECODE_PACK_PACK_H

#include "base/files/output.h"
#include "base/string_table.h"
#include "decode/storage.h"

#define PACK_MANIFEST "backtrail-pack.ini"

enum {
    PACK_VERSION = 2
};

struct pack {
    struct tar tar;
    struct string_table texts; /* what `unpacked.options` points to */
    uint64_t clock_hz;
};

/* The options that a pack was made with, under those that the user gives now. */
struct unpacked {
    struct input_options options;
    bool is_snapshot;
    char *folder; /* holds the files that must be opened by path; NULL if there are none */
};

/* Takes the storage's main file as a pack, and puts what it holds in that file's place. Call
 * pack_remove_unpacked whatever the result, once the files in the folder are open. */
bool pack_open(struct input_storage *storage, const char *name, const struct input_options *options,
               struct unpacked *unpacked, struct error *error);
void pack_remove_unpacked(struct unpacked *unpacked);
/* Takes NULL. */
void pack_free(struct pack *pack);

/* The input options that a manifest keeps as text. The last has no key. */
extern const struct pack_setting {
    const char *key;
    size_t offset; /* in struct input_options */
} pack_settings[];

/* Whether a member's name is a relative path that stays inside its folder. */
bool pack_name_is_safe(const char *name);

struct pack_summary {
    uint64_t code_files, bytes_before, bytes_after;
};

/* Writes the recording, which `options` opened. Warns of code that it cannot find. */
bool pack_write(const struct recording *recording, const struct input_options *options,
                struct output *output, struct pack_summary *summary, struct warnings *warnings,
                struct error *error);
/* The same for a raw dump that is only in memory. It need not decode: a board may not give another.
 */
bool pack_write_dump(struct cursor dump, const struct input_options *options, struct output *output,
                     struct pack_summary *summary, struct warnings *warnings, struct error *error);

#endif
