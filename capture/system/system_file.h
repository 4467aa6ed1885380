/* The small text files of /proc, /sys and tracefs, whose sizes are not known until they are read.
 */
#ifndef CAPTURE_SYSTEM_SYSTEM_FILE_H
#define CAPTURE_SYSTEM_SYSTEM_FILE_H

#include "base/buffer.h"

/* Appends the file as it is. Returns false with errno set. */
bool system_file_append(struct buffer *out, const char *path);
/* The text without its last newline, for the caller to free; or NULL with errno set. */
char *system_file_text(const char *path_format, ...) PRINTF_LIKE(1);
/* The number, in `base`, that the file starts with; `fallback` if there is none. */
int64_t system_file_number(int base, int64_t fallback, const char *path_format, ...) PRINTF_LIKE(3);
/* The value of the first "key: value" line, for the caller to free; "" if there is none. */
char *system_file_field(const char *path, const char *key);

struct name_list {
    VECTOR(char *) names;
};

/* A folder's entries, sorted, without those that start with a dot. Empty if it cannot be read. */
struct name_list system_folder_list(const char *path_format, ...) PRINTF_LIKE(1);
/* "a, b, c", or "none". The caller frees it. */
char *name_list_joined(const struct name_list *list);
void name_list_free(struct name_list *list);

#endif
