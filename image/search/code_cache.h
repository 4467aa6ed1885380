/* Where recorded code is kept: perf's build-ID cache, in $PERF_BUILDID_DIR or ~/.debug.
 *
 * Code with no GNU build ID, such as most Go binaries before 1.24, is kept under its checksum. A
 * made-up build ID in the mapping record would stop perf from reading the file, so the record has
 * CODE_CACHE_CHECKSUM_MAJOR for its device's major number and the checksum for its inode. */
#ifndef IMAGE_SEARCH_CODE_CACHE_H
#define IMAGE_SEARCH_CODE_CACHE_H

#include "image/image.h"

/* No device has it. Another way to compute the checksum would take another number. */
#define CODE_CACHE_CHECKSUM_MAJOR UINT32_MAX

/* The CRC-32 of a whole file, above the low 32 bits of its size. */
uint64_t code_cache_checksum(struct cursor file);
/* The key under which a file with this checksum is kept. */
struct build_id code_cache_checksum_key(uint64_t checksum);

/* The caller frees these. */

/* NULL if the environment names no cache. */
char *code_cache_folder(void);
/* FOLDER/.build-id/4f/1c..., then `suffix`. In the cache, the entry is a link to the folder that
 * holds the file, as "elf" or "vdso". gdb's folders of debug files have the same layout. */
char *code_cache_entry(const char *folder, const struct build_id *key, const char *suffix);

#endif
