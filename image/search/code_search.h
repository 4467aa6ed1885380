/* The inside of image/search/code_files.h, for the files that search its places. */
#ifndef IMAGE_SEARCH_CODE_SEARCH_H
#define IMAGE_SEARCH_CODE_SEARCH_H

#include "base/string_table.h"
#include "image/search/code_files.h"

#include <pthread.h>

struct code_file {
    struct code_files *files;
    const char *path;
    struct build_id id;
    bool is_kernel;
    pthread_mutex_t lock;
    bool is_searched;
    struct found_code found;
    struct image *owned;
    char *problem;
    struct mapped_file kallsyms;
};

struct code_files {
    char *symfs;           /* "" if there is none */
    VECTOR(char *) caches; /* folders laid out as perf's ~/.debug */
    bool is_pack;          /* so this machine's files are strangers, unless an ID agrees */
    bool is_this_host;     /* recorded here, on the kernel that runs now */
    bool needs_bytes;
    struct tar archive;
    struct string_table member_names; /* "KEY/PIECE" */
    VECTOR(struct cursor) members;    /* by the number of their name */
    struct cursor kcore, kallsyms;
    struct spool running_kallsyms;
    VECTOR(struct image *) adopted;
    VECTOR(const struct image *) stand_ins;

    struct string_table paths;
    VECTOR(struct build_id) expected; /* by the number of a path */
    VECTOR(struct code_file *) list;
    struct string_table keys; /* numbers the list, from 1 */
    struct code_file *kernel;
    const char *kernel_symbol;
    uint64_t kernel_symbol_address;
};

/* What names a file in an archive: its build ID, or a hash of `name` if it has none. */
struct build_id_text archive_key(const struct build_id *id, const char *name);
/* A piece, such as "elf", from the pack or the perf archive; empty if it is absent. */
struct cursor archived_piece(const struct code_files *files, const char *key, const char *piece);

/* False if the recording has no ID for the file. */
bool has_same_id(const struct code_file *file, const struct image *image);
/* "build ID" or "checksum". */
const char *id_kind(const struct code_file *file);
/* The image that the user gave in this file's place, or NULL. */
const struct image *find_stand_in(const struct code_file *file);
/* Each fills `file->found.image`, or else `file->problem`. */
void search_user_code(struct code_file *file);
void search_kernel_code(struct code_file *file);

/* What names the debug file of `image` in an archive. */
struct build_id_text debug_file_key(const struct image *image);
/* Fits image_set_debug_finder, with the files as its context. */
struct image *search_debug_file(void *context, const struct image *image);

#endif
