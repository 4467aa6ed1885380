#include "image/code_bytes.h"

#include "base/memory.h"

struct cursor code_bytes_in(const struct mapped_code *code, uint64_t address)
{
    if (!code->image)
        return (struct cursor){0};
    struct cursor bytes = image_bytes_at(code->image, address - code->bias);
    return cursor_of(bytes.at, LESSER(bytes.left, code->end - address));
}

size_t code_bytes_join(const struct address_space *space, uint64_t time, uint64_t address,
                       uint8_t *into, size_t size)
{
    size_t done = 0;
    for (const struct mapping *mapping;
         done < size && (mapping = address_space_find(space, address + done, time));) {
        struct mapped_code code = mapping_code(mapping);
        struct cursor bytes = code_bytes_in(&code, address + done);
        size_t part = LESSER(bytes.left, size - done);
        if (!part)
            break;
        memcpy(into + done, bytes.at, part);
        done += part;
    }
    return done;
}
