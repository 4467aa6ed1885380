#include "capture/mark/kept_copy.h"

#include "base/files/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "capture/target/code_copier.h"

#include <sys/stat.h>
#include <unistd.h>

bool kept_copy_is_wanted(const struct image *image)
{
    return image_go(image) && !mark_is_present(image);
}

static bool write_scratch(struct mapped_elf *file, const struct buffer *bytes, struct error *error)
{
    int descriptor = file_open_scratch(error);
    if (descriptor < 0)
        return false;
    /* QEMU loads only what may be executed. */
    if (fchmod(descriptor, S_IRWXU) == 0 && file_write_all(descriptor, bytes->bytes, bytes->size))
        return mapped_elf_adopt(file, descriptor) || file_scratch_failed(error);
    file_scratch_failed(error);
    close(descriptor);
    return false;
}

bool kept_copy_is_allowed(bool may_keep, struct error *error)
{
    if (may_keep)
        return true;
    error_format(error, "with -N, no file would hold its marked code");
    return error_hint(error, "leave out -N, or record a copy made with 'backtrail mark'");
}

bool kept_copy_keep(struct kept_copy *copy, const struct marked_copy *marked, const char *path,
                    struct error *error)
{
    *copy = (struct kept_copy){0};
    if (write_scratch(&copy->file, &marked->file, error))
        copy->path = code_copier_keep_marked(copy->file.descriptor, path,
                                             image_build_id(copy->file.image), error);
    if (!copy->path)
        kept_copy_free(copy);
    return copy->path != NULL;
}

bool kept_copy_make(struct kept_copy *copy, const struct image *original, const char *path,
                    bool may_keep, struct error *error)
{
    *copy = (struct kept_copy){0};
    struct marked_copy marked;
    if (!kept_copy_is_allowed(may_keep, error) ||
        !mark_image_for_memory(original, STUBS_NEAR, &marked, error))
        return false;
    bool is_kept = kept_copy_keep(copy, &marked, path, error);
    marked_copy_free(&marked);
    return is_kept;
}

void kept_copy_free(struct kept_copy *copy)
{
    if (copy->file.image)
        mapped_elf_close(&copy->file);
    free(copy->path);
    *copy = (struct kept_copy){0};
}

void kept_copy_warn(struct warnings *warnings, const char *path, const struct error *cause)
{
    const char *message = cause->message;
    if (text_starts_with(message, path) && text_starts_with(message + strlen(path), ": "))
        message += strlen(path) + 2;
    warnings_add(warnings, *cause->hint ? cause->hint : NULL,
                 "%s is recorded unmarked, so its goroutine ids are inferred: %s", path, message);
}
