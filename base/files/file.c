#include "base/files/file.h"

#include "base/files/fingerprint.h"
#include "base/files/inputs.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum file_origin {
    FROM_PATH, /* `name` leads to the file */
    FROM_DESCRIPTOR,
    FROM_SCRATCH,
};

static bool map(struct mapped_file *file, int descriptor, const char *name, enum file_origin origin,
                struct error *error)
{
    *file = (struct mapped_file){0};
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return error_set(error, "cannot read %s: %s", name, strerror(errno));
    size_t size = (size_t)status.st_size;
    void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (bytes == MAP_FAILED)
        return error_set(error, "cannot map %s: %s", name, strerror(errno));
    if (origin == FROM_SCRATCH)
        status.st_nlink = 0; /* which is how the inputs tell one */
    if (origin != FROM_SCRATCH && fingerprint_in_progress())
        fingerprint_add_file(fingerprint_in_progress(), &status);
    inputs_add_mapping(bytes, &status, name, origin == FROM_PATH ? -1 : descriptor);
    *file = (struct mapped_file){bytes, size};
    return true;
}

bool file_map_descriptor(struct mapped_file *file, int descriptor, const char *name,
                         struct error *error)
{
    return map(file, descriptor, name, FROM_DESCRIPTOR, error);
}

bool file_map_scratch(struct mapped_file *file, int descriptor, const char *name,
                      struct error *error)
{
    return map(file, descriptor, name, FROM_SCRATCH, error);
}

bool file_map(struct mapped_file *file, const char *path, struct error *error)
{
    *file = (struct mapped_file){0};
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "cannot read %s: not a regular file", path);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return error_set(error, "cannot open %s: %s", path, strerror(errno));
    bool mapped = map(file, descriptor, path, FROM_PATH, error);
    close(descriptor);
    return mapped;
}

void file_unmap(struct mapped_file *file)
{
    if (!file->bytes)
        return;
    inputs_remove_mapping(file->bytes);
    munmap((void *)file->bytes, file->size);
    *file = (struct mapped_file){0};
}

const char *file_scratch_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

bool file_scratch_failed(struct error *error)
{
    error_format(error, "cannot use a temporary file in %s: %s", file_scratch_folder(),
                 strerror(errno));
    return error_hint(error, "set TMPDIR to a writable folder with free space");
}

int file_open_scratch(struct error *error)
{
    char *path = xasprintf("%s/backtrail-XXXXXX", file_scratch_folder());
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0)
        file_scratch_failed(error);
    else
        unlink(path);
    free(path);
    return descriptor;
}

/* A negative `offset` writes at the descriptor's own position. */
static bool write_all(int descriptor, const uint8_t *bytes, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = offset < 0
                              ? write(descriptor, bytes + done, size - done)
                              : pwrite(descriptor, bytes + done, size - done, offset + (off_t)done);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0)
            done += (size_t)written;
    }
    return true;
}

bool file_write_all(int descriptor, const void *bytes, size_t size)
{
    return write_all(descriptor, bytes, size, -1);
}

bool file_write_all_at(int descriptor, const void *bytes, size_t size, uint64_t offset)
{
    return write_all(descriptor, bytes, size, (off_t)offset);
}

bool file_holds(const char *path, struct cursor bytes, uint64_t offset)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return false;
    uint8_t piece[65536];
    bool is_equal = true;
    for (size_t size; is_equal && (size = LESSER(bytes.left, sizeof piece)); offset += size)
        is_equal = pread(descriptor, piece, size, (off_t)offset) == (ssize_t)size &&
                   memcmp(piece, cursor_bytes(&bytes, size), size) == 0;
    close(descriptor);
    return is_equal;
}

bool file_is_same(const char *path, const char *other)
{
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

const char *file_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
