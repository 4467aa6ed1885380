/* Reads code from an address space. An instruction can begin in one mapping and end in the next. */
#ifndef IMAGE_CODE_BYTES_H
#define IMAGE_CODE_BYTES_H

#include "image/address_space.h"
#include "image/isa/instruction.h"

/* The mapping's code from `address` on. */
struct cursor code_bytes_in(const struct mapped_code *code, uint64_t address);
/* The same for what held `address` at `time`, up to the next patch. */
struct cursor code_bytes_at(const struct address_space *space, uint64_t time, uint64_t address);
/* Copies the code at `address`, from as many adjacent mappings as it takes. Returns how many of the
 * `size` bytes there are. */
size_t code_bytes_join(const struct address_space *space, uint64_t time, uint64_t address,
                       uint8_t *into, size_t size);

#endif
