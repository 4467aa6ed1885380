/* Prints the ids that a marked binary spelled, from QEMU's own log of the blocks that it ran
 * (-d exec,nochain). Or prints the range of the stubs, as -dfilter takes it. */
#include "image/go/marking.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_CPUS = 4096
};

static void print_ids(const struct marking *marking, FILE *log)
{
    static const char *const events[] = {"resume", "wake", "create", "callback"};
    static struct marking_speller spellers[MAX_CPUS];
    static uint64_t previous[MAX_CPUS];
    char line[512];
    while (fgets(line, sizeof line, log)) {
        /* Trace CPU: HOST [BASE/ADDRESS/FLAGS/FLAGS] */
        const char *address = strchr(line, '/');
        if (strncmp(line, "Trace ", 6) != 0 || !address)
            continue;
        size_t cpu = strtoul(line + 6, NULL, 10) % MAX_CPUS;
        uint64_t block = strtoull(address + 1, NULL, 16);
        if (block == previous[cpu]) /* logged again, because a signal came before it could run */
            continue;
        previous[cpu] = block;
        struct marking_speller *speller = &spellers[cpu];
        struct marking_byte byte;
        if (marking_byte_at(marking, block, &byte) && marking_spell(speller, byte))
            printf("%s %" PRIu64 "\n", events[speller->event], speller->id);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: spelled-ids BINARY (range | ids <LOG)\n", stderr);
        return 2;
    }
    struct error error;
    struct image *image = image_open(argv[1], &error);
    struct marking *marking = image ? marking_open(image, &error) : NULL;
    if (!marking)
        fprintf(stderr, "%s\n", error.message[0] ? error.message : "not marked");
    else if (strcmp(argv[2], "range") == 0)
        printf("0x%" PRIx64 "..0x%" PRIx64 "\n", marking->start, marking->end - 1);
    else
        print_ids(marking, stdin);
    int status = !marking;
    free(marking);
    image_close(image);
    return status;
}
