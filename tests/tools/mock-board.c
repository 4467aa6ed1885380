/* mock-board TRACE OFFSET: stands in for a halted Cortex-M7, for the GDB script. Plain memory holds
 * the registers of its trace unit and of an ETR; the ETR's ring holds TRACE, starting at OFFSET.
 * It stops in the debugger twice: before tracing, and after. */
#include "base/files/file.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#define BASE 0xe0000000
#define ETM (0x41000 / 4)
#define ETR (0x42000 / 4)
#define RING 0x80000
#define SIZE 0x100000

/* The address sanitizer reserves those addresses, but does not use them. */
__attribute__((no_sanitize("address"))) int main(int argc, char **argv)
{
    struct mapped_file trace;
    struct error error;
    if (argc != 3 || !file_map(&trace, argv[1], &error) || trace.size > SIZE - RING)
        return 2;
    volatile uint32_t *words = mmap((void *)BASE, SIZE, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (words == MAP_FAILED)
        return 1;
    words[ETM + 0x00c / 4] = 1; /* idle */
    words[ETM + 0x1e0 / 4] = 0x080006e1;
    words[ETM + 0x1e4 / 4] = 0x4100f400;
    words[ETM + 0x1e8 / 4] = 4;
    words[ETR + 0x00c / 4] = 4; /* ready */
    words[ETR + 0xfe0 / 4] = 0x61;
    raise(SIGTRAP);

    bool is_tracing = words[0xedfc / 4] >> 24 && words[ETM + 0x004 / 4] && words[ETR + 0x020 / 4];
    size_t offset = strtoul(argv[2], NULL, 0);
    for (size_t i = 0; is_tracing && i < trace.size; i++)
        ((volatile uint8_t *)words)[RING + (offset + i) % trace.size] = trace.bytes[i];
    words[ETR + 0x018 / 4] = BASE + RING + (uint32_t)offset;
    words[ETR + 0x00c / 4] = 5; /* and full */
    words[ETR + 0x300 / 4] = 2; /* stopped */
    raise(SIGTRAP);
    return 0;
}
