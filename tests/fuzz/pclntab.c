/* Reads Go's tables from an ELF file. Seed it with small Go programs, marked and not. */
#include "base/memory.h"
#include "image/go/go_image.h"
#include "image/go/marking.h"
#include "tests/fuzz/elf_input.h"

enum {
    MAX_FUNCTIONS = 64,
    ADDRESSES_PER_FUNCTION = 8,
};

static volatile size_t text_seen;

static void read_function(const struct go_image *go, const struct go_function *function)
{
    uint64_t size = function->end - function->start;
    if (!go_image_function_named(go, function->name) ||
        (size && go_image_function_at(go, function->start) != function))
        abort();
    for (unsigned i = 0; i < ADDRESSES_PER_FUNCTION; i++) {
        struct source_frame frames[16];
        uint64_t address = function->start + size * i / ADDRESSES_PER_FUNCTION;
        uint64_t frame_size;
        go_image_frame_size_at(go, address, &frame_size);
        size_t count = go_image_frames_at(go, address, frames, COUNT_OF(frames));
        while (count--)
            text_seen += strlen(frames[count].function) + strlen(frames[count].file);
    }
}

static void read_marking(const struct image *image)
{
    struct error problem;
    struct marking *marking = marking_open(image, &problem);
    struct marking_byte byte;
    if (marking && !marking_byte_at(marking, marking->stubs[0].tables, &byte))
        abort();
    free(marking);
}

static void read_image(const struct image *image)
{
    const struct go_image *go = image_go(image);
    if (go) {
        size_t count;
        const struct go_function *functions = go_image_functions(go, &count);
        for (size_t i = 0; i < count; i += 1 + count / MAX_FUNCTIONS)
            read_function(go, &functions[i]);
        uint64_t offset;
        go_image_g_field(go, "goid", &offset);
    }
    read_marking(image);
}
