/* The files of code that a recording names, and the search for them. Describe everything first;
 * after that it is safe from several threads. */
#ifndef IMAGE_SEARCH_CODE_FILES_H
#define IMAGE_SEARCH_CODE_FILES_H

#include "base/files/tar.h"
#include "base/warnings.h"
#include "image/image.h"

#define KERNEL_CODE_NAME "[kernel.kallsyms]"

/* The problem of memory that never had a file. */
#define NO_FILE_PROBLEM "no file holds this code"

struct code_file;

/* `symfs`, unless NULL, is the folder that stands for the recorded machine's root. */
struct code_files *code_files_new(const char *symfs);
/* Takes NULL. */
void code_files_free(struct code_files *files);

/* Searches a pack's members first. They must outlive `files`. */
void code_files_use_pack(struct code_files *files, const struct tar *pack);
/* Also searches what `perf archive` wrote. */
bool code_files_use_archive(struct code_files *files, const char *path, struct error *error);
/* The kernel's memory and symbols, from a recording's kcore_dir. They must outlive `files`. */
void code_files_use_kcore(struct code_files *files, struct cursor kcore, struct cursor kallsyms);
/* Takes over an image that the user gave, and lets it find its debug file. */
void code_files_adopt(struct code_files *files, struct image *image);
/* Uses an adopted image for the files that have its build ID or name. */
void code_files_add_stand_in(struct code_files *files, const struct image *image);
/* The recorded machine, either name of which may be NULL. Unless `needs_bytes`, a kernel of which
 * only the symbols are found counts as found. */
void code_files_describe_host(struct code_files *files, const char *host_name,
                              const char *kernel_release, bool needs_bytes);

/* Whether it was recorded on this machine, under the kernel that runs now. */
bool code_files_are_of_this_host(const struct code_files *files);
/* The member code/KEY/PIECE of the pack; empty if it is absent. */
struct cursor code_files_archived(const struct code_files *files, const char *key,
                                  const char *piece);

/* The build ID of the file at `path`, for mappings that carry none. */
void code_files_expect(struct code_files *files, const char *path, const struct build_id *id);
/* The file with this path and ID, which is added if it is new. */
struct code_file *code_files_add(struct code_files *files, const char *path,
                                 const struct build_id *id);
/* The same for a part of the kernel. The kernel itself is KERNEL_CODE_NAME followed by the name of
 * a symbol, which lay at `symbol_address`. */
struct code_file *code_files_add_kernel(struct code_files *files, const char *path,
                                        const struct build_id *id, uint64_t symbol_address);
/* Warns of each stand-in that no file can use. */
void code_files_check_stand_ins(const struct code_files *files, struct warnings *warnings);

/* In the order in which they were added. */
struct code_file *const *code_files_all(const struct code_files *files, size_t *count);

struct found_code {
    const struct image *image; /* NULL if the file is missing, or is not the recorded one */
    const char *problem;       /* why */
    bool has_bias;             /* a kernel's image is placed by address, not by file offset */
    uint64_t bias;
    uint64_t fingerprint; /* of the search, and of what came of it */
};

/* The recorded path and build ID. */
const char *code_file_name(const struct code_file *file);
const struct build_id *code_file_build_id(const struct code_file *file);
/* False for memory that never had a file, such as a JIT compiler's, and for a jitdump. */
bool code_file_has_content(const struct code_file *file);
/* A part of the kernel other than its main image. */
bool code_file_is_module(const struct code_file *file);
bool code_file_is_searched(struct code_file *file);
/* Searches on first use. */
const struct found_code *code_file_open(struct code_file *file);

/* Finds the file, and gives `add` each piece of it under the name by which a pack holds it.
 * Returns false if there is nothing to add. */
bool code_file_list_for_pack(struct code_file *file,
                             void (*add)(void *context, const char *name, struct cursor bytes),
                             void *context);
/* The same for the debug file of an image that was adopted. */
void code_image_list_for_pack(const struct image *image,
                              void (*add)(void *context, const char *name, struct cursor bytes),
                              void *context);

#endif
