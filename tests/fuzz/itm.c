/* Reads an ITM's capture: alone, with or without frames, or beside an ETM's trace. */
#include "tests/fuzz/board_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    bool has_etm = size && bytes[0] == (0x10 << 1 | 1);
    read_board_dump(bytes, size,
                    (struct input_options){.protocol = has_etm ? NULL : "itm",
                                           .core = has_etm ? "cortex-m7" : NULL,
                                           .task_watch = size % 4 ? "0" : NULL,
                                           .clock_hz = size % 3 * 1000});
    return 0;
}
