/* The files of an input, wherever they lie: on disk, on standard input or in a pack. */
#ifndef DECODE_STORAGE_H
#define DECODE_STORAGE_H

#include "base/files/tar.h"
#include "decode/recording.h"
#include "image/search/code_files.h"

/* The name of the one file of an input, and of the file with the header in a directory. */
#define STORAGE_MAIN_FILE "data"

/* What one --image named. */
struct given_image {
    const struct image *image;
    struct cursor file; /* as it was given */
    bool has_address;
    uint64_t address;
};

struct input_storage {
    const char *form;                 /* for people: "perf.data (pipe)" */
    VECTOR(struct named_bytes) files; /* named as in perf's directory form */
    VECTOR(struct mapped_file) mapped;
    struct spool stream;
    struct code_files *code;
    struct jit_code *jit; /* decode/perfdata/jit_code.h */
    VECTOR(struct given_image) images;
    struct pack *pack; /* decode/pack/pack.h; NULL if the input is none */
};

struct input_storage *storage_new(const char *symfs);
void storage_free(struct input_storage *storage);

/* Loads a file, a FIFO, "-" for standard input, or perf's directory form. */
bool storage_load(struct input_storage *storage, const char *path, const char *name,
                  struct error *error);
void storage_add_file(struct input_storage *storage, const char *name, struct cursor bytes);
void storage_forget_files(struct input_storage *storage);
/* Empty if there is none. */
struct cursor storage_file(const struct input_storage *storage, const char *name);

/* Opens what --image names: FILE or FILE@ADDRESS. */
bool storage_load_image(struct input_storage *storage, const char *argument, struct error *error);
/* The same for bytes that outlive the storage. `address` is NULL if none was given. */
bool storage_add_image(struct input_storage *storage, const char *name, struct cursor bytes,
                       const uint64_t *address, struct error *error);

#endif
