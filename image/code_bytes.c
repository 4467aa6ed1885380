#include "image/code_bytes.h"

#include "base/memory.h"

struct cursor code_bytes_in(const struct mapped_code *code, uint64_t address)
{
    if (!code->image)
        return (struct cursor){0};
    if (code->patch)
        return cursor_of(code->patch + (address - code->start), code->end - address);
    struct cursor bytes = image_bytes_at(code->image, address - code->bias);
    return cursor_of(bytes.at, LESSER(bytes.left, code->end - address));
}

struct cursor code_bytes_at(const struct address_space *space, uint64_t time, uint64_t address)
{
    const struct mapping *mapping = address_space_find(space, address, time);
    struct mapped_code code = mapping ? mapping_code(mapping) : (struct mapped_code){0};
    code.end = LESSER(code.end, address_space_next_patch(space, address));
    return code_bytes_in(&code, address);
}

size_t code_bytes_join(const struct address_space *space, uint64_t time, uint64_t address,
                       uint8_t *into, size_t size)
{
    size_t done = 0;
    while (done < size) {
        struct cursor bytes = code_bytes_at(space, time, address + done);
        size_t part = LESSER(bytes.left, size - done);
        if (!part)
            break;
        memcpy(into + done, bytes.at, part);
        done += part;
    }
    return done;
}
