#include "decode/storage.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/text_lines.h"
#include "decode/pack/pack.h"
#include "decode/perfdata/jit_code.h"
#include "image/hex_records.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct input_storage *storage_new(const char *symfs)
{
    struct input_storage *storage = xcalloc(1, sizeof *storage);
    storage->code = code_files_new(symfs);
    storage->jit = jit_code_new();
    return storage;
}

void storage_forget_files(struct input_storage *storage)
{
    VECTOR_EACH (file, &storage->files)
        free(file->name);
    vector_free(&storage->files);
}

void storage_free(struct input_storage *storage)
{
    jit_code_free(storage->jit);
    code_files_free(storage->code);
    pack_free(storage->pack);
    storage_forget_files(storage);
    VECTOR_EACH (file, &storage->mapped)
        file_unmap(file);
    vector_free(&storage->mapped);
    vector_free(&storage->images);
    spool_free(&storage->stream);
    free(storage);
}

void storage_add_file(struct input_storage *storage, const char *name, struct cursor bytes)
{
    vector_push(&storage->files, (struct named_bytes){xstrdup(name), bytes});
}

struct cursor storage_file(const struct input_storage *storage, const char *name)
{
    VECTOR_EACH (file, &storage->files)
        if (strcmp(file->name, name) == 0)
            return file->bytes;
    return (struct cursor){0};
}

static struct cursor keep(struct input_storage *storage, struct mapped_file file)
{
    vector_push(&storage->mapped, file);
    return cursor_of(file.bytes, file.size);
}

static bool load_from_folder(struct input_storage *storage, const char *folder, const char *name,
                             bool is_needed, struct error *error)
{
    char *path = xasprintf("%s/%s", folder, name);
    struct mapped_file file;
    bool is_wanted = is_needed || access(path, F_OK) == 0;
    bool good = !is_wanted || file_map(&file, path, error);
    if (is_wanted && good)
        storage_add_file(storage, name, keep(storage, file));
    free(path);
    return good;
}

static int is_data_part(const struct dirent *entry)
{
    const char *prefix = STORAGE_MAIN_FILE ".";
    if (!text_starts_with(entry->d_name, prefix))
        return false;
    const char *number = entry->d_name + strlen(prefix);
    return *number && !number[strspn(number, "0123456789")];
}

static bool load_folder(struct input_storage *storage, const char *folder, struct error *error)
{
    if (!load_from_folder(storage, folder, STORAGE_MAIN_FILE, false, error))
        return false;
    if (!storage->files.count) {
        error_format(error, "%s is a folder, but not a recording", folder);
        return error_hint(error, "perf's folders hold a file named data, and Arm's snapshot.ini");
    }
    bool good = load_from_folder(storage, folder, "kcore_dir/kcore", false, error) &&
                load_from_folder(storage, folder, "kcore_dir/kallsyms", false, error);
    struct dirent **parts = NULL;
    int count = scandir(folder, &parts, is_data_part, versionsort);
    for (int i = 0; i < count; i++) {
        good = good && load_from_folder(storage, folder, parts[i]->d_name, true, error);
        free(parts[i]);
    }
    free(parts);
    return good;
}

static bool load_descriptor(struct input_storage *storage, int descriptor, const char *name,
                            struct error *error)
{
    struct stat status;
    struct cursor bytes = {0};
    if (fstat(descriptor, &status) != 0)
        return error_set(error, "cannot read %s: %s", name, strerror(errno));
    if (isatty(descriptor)) {
        error_format(error, "%s is a terminal, not a recording", name);
        return error_hint(error, "name a file, or pipe one in");
    }
    if (S_ISREG(status.st_mode)) {
        struct mapped_file file;
        if (!file_map_descriptor(&file, descriptor, name, error))
            return false;
        bytes = keep(storage, file);
    } else if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) {
        if (!spool_append_stream(&storage->stream, descriptor, name, error) ||
            !spool_finish(&storage->stream, &bytes, error))
            return false;
    } else {
        error_format(error, "%s is a device, not a recording", name);
        return error_hint(error, "name a file, or pipe one in");
    }
    storage_add_file(storage, STORAGE_MAIN_FILE, bytes);
    return true;
}

bool storage_load(struct input_storage *storage, const char *path, const char *name,
                  struct error *error)
{
    if (strcmp(path, "-") == 0)
        return load_descriptor(storage, STDIN_FILENO, name, error);
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return load_folder(storage, path, error);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0) {
        bool is_forbidden = errno == EACCES;
        error_format(error, "cannot open %s: %s", path, strerror(errno));
        return error_hint(error, "%s",
                          is_forbidden
                              ? "only its owner can read a recording: chown it, or use sudo"
                              : "name a recording, or make one with 'backtrail record'");
    }
    bool good = load_descriptor(storage, descriptor, name, error);
    close(descriptor);
    return good;
}

/* Whether the start of its file is at `address`. Nobody means such an address as a bias. */
static bool is_linked_at(const struct image *image, uint64_t address)
{
    size_t count;
    const struct image_segment *first = image_segments(image, &count);
    return address && count && !first->offset && first->address == address;
}

static struct image *open_image(const char *name, struct cursor bytes, struct given_image *given,
                                struct error *error)
{
    if (hex_records_is_likely(bytes)) {
        struct image *image = hex_records_open(name, bytes, error);
        if (image && is_linked_at(image, given->address))
            given->address = 0;
        return image;
    }
    if (image_is_elf(bytes)) {
        struct image *image = image_from_elf(name, bytes, error);
        if (!image || !is_linked_at(image, given->address))
            return image;
        image_close(image); /* it is a dump of a program's memory, which starts with its header */
    } else if (text_lines_is_text(bytes)) {
        error_format(error, "%s is text, not code", name);
        error_add_hint(error, "--image takes ELF, Intel HEX, S-records, or a flat dump's bytes");
        return NULL;
    } else if (!given->has_address) {
        error_format(error, "%s is not an ELF file", name);
        error_add_hint(error, "for a flat dump of memory, give its address: --image %s@0x8000",
                       name);
        return NULL;
    }
    return image_from_bytes(name, bytes.at, bytes.left);
}

bool storage_add_image(struct input_storage *storage, const char *name, struct cursor bytes,
                       const uint64_t *address, struct error *error)
{
    if (!bytes.left)
        return error_set(error, "%s is empty, so it holds no code", name);
    struct given_image given = {
        .file = bytes, .has_address = address, .address = address ? *address : 0};
    struct image *image = open_image(name, bytes, &given, error);
    if (!image)
        return false;
    code_files_adopt(storage->code, image);
    given.image = image;
    vector_push(&storage->images, given);
    return true;
}

bool storage_load_image(struct input_storage *storage, const char *argument, struct error *error)
{
    const char *at = access(argument, F_OK) == 0 ? NULL : strrchr(argument, '@');
    uint64_t address;
    if (at && !text_parse_number(at + 1, &address)) {
        error_format(error, "--image %s: no such file, and '%s' is no address", argument, at + 1);
        return error_hint(error, "write a hex address with 0x, as in FILE@0x400000");
    }
    char *path = xstrndup(argument, at ? (size_t)(at - argument) : SIZE_MAX);
    struct mapped_file file;
    bool good = file_map(&file, path, error) &&
                storage_add_image(storage, path, keep(storage, file), at ? &address : NULL, error);
    free(path);
    return good;
}
