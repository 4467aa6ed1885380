#include "capture/target/locate.h"

#include "base/memory.h"
#include "capture/target/procfs.h"

#include <unistd.h>

struct search {
    struct location *location;
    uint64_t entry_point;
    bool in_program; /* otherwise in the libraries */
};

static void open_mapping(void *context, struct process_change *change)
{
    struct search *search = context;
    const struct perf_mapping *mapping = &change->mapping;
    bool is_program = search->entry_point - mapping->start < mapping->size;
    struct mapped_elf elf;
    if (is_program != search->in_program ||
        !mapped_elf_open(&elf, change->origin.pid, mapping, NULL))
        return;
    /* Its debug file may lie beside it. */
    image_rename(elf.image, mapping->path);
    code_files_adopt(search->location->files, elf.image);
    vector_push(&search->location->code,
                (struct loaded_code){elf.image, elf.descriptor, xstrdup(mapping->path),
                                     mapping->start, mapping->size, mapping->offset, is_program});
}

bool code_place_at(struct code_place *place, const struct loaded_code *code, uint64_t link_address)
{
    size_t count;
    const struct image_segment *segments = image_segments(code->image, &count);
    for (size_t i = 0; i < count; i++) {
        if (link_address - segments[i].address >= segments[i].size)
            continue;
        uint64_t offset = link_address - segments[i].address + segments[i].offset;
        *place = (struct code_place){.code = code,
                                     .link_address = link_address,
                                     .offset = offset,
                                     .address = code->start + offset - code->offset};
        return offset - code->offset < code->size;
    }
    return false;
}

static bool find_places(struct location *location, const char *text, const char *purpose,
                        struct error *error)
{
    struct error cause;
    if (locate_is_line(text) ? locate_line(location, text, &cause)
                             : locate_function(location, text, &cause))
        return true;
    error_format(error, "%s: %s", purpose, cause.message);
    memcpy(error->hint, cause.hint, sizeof error->hint);
    return false;
}

bool locate(struct location *location, int32_t pid, const char *text, const char *purpose,
            struct error *error)
{
    *location = (struct location){.files = code_files_new(NULL)};
    struct search search = {location, procfs_entry_point(pid), true};
    if (!search.entry_point) {
        error_format(error, "cannot look for %s in process %d", text, pid);
        return error_hint(error, "run as the user who owns it, or as root");
    }
    procfs_each_mapping(pid, open_mapping, &search);
    search.in_program = false;
    procfs_each_mapping(pid, open_mapping, &search);
    return find_places(location, text, purpose, error);
}

bool locate_in_image(const struct image *image, const char *text, struct address_list *list,
                     struct error *error)
{
    struct location location = {0};
    vector_push(&location.code, (struct loaded_code){image, -1, xstrdup(image_path(image)),
                                                     .size = UINT64_MAX, .is_program = true});
    bool is_found = find_places(&location, text, "--trigger", error);
    if (is_found && !locate_is_line(text))
        locate_add_inlined(&location);
    VECTOR_EACH (place, &location.places)
        vector_push(&list->addresses, place->link_address);
    location_free(&location);
    return is_found;
}

void location_free(struct location *location)
{
    VECTOR_EACH (code, &location->code) {
        close(code->descriptor);
        free(code->path);
    }
    vector_free(&location->code);
    vector_free(&location->places);
    code_files_free(location->files);
    *location = (struct location){0};
}
