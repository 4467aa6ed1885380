/* Decodes MTB records, and finds the vector table of their firmware. */
#include "tests/fuzz/board_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    read_board_dump(
        bytes, size,
        (struct input_options){.protocol = "mtb", .write_pointer = size % 2 ? "24" : NULL});
    return 0;
}
