/* INI files, such as those of Arm's snapshots, as tools and people save them. Names match in any
 * letter case. */
#ifndef BASE_INI_H
#define BASE_INI_H

#include "base/cursor.h"
#include "base/error.h"
#include "base/vector.h"

struct ini_entry {
    char *key, *value; /* the key lacks any remark in brackets, as in ETMCR(id:0x0) */
    unsigned line;
};

struct ini_section {
    char *name;
    VECTOR(struct ini_entry) entries;
};

struct ini {
    char *path;
    VECTOR(struct ini_section) sections;
};

/* Free `ini` even if it fails. */
bool ini_read(struct ini *ini, const char *path, struct error *error);
/* The same for bytes in memory. `path` is for messages. */
bool ini_read_bytes(struct ini *ini, const char *path, struct cursor bytes, struct error *error);
void ini_free(struct ini *ini);

/* The first section of that name; an empty one if there is none. */
const struct ini_section *ini_section(const struct ini *ini, const char *name);
/* The last entry with that key, or NULL. */
const struct ini_entry *ini_find(const struct ini_section *section, const char *key);
/* Its value, or "". */
const char *ini_text(const struct ini_section *section, const char *key);
/* Leaves `value` alone if `entry` is NULL. */
bool ini_number(const struct ini *ini, const struct ini_entry *entry, uint64_t *value,
                struct error *error);

#endif
