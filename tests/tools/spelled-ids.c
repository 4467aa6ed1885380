/* Prints the ids that a marked binary spelled, from QEMU's own log of the blocks that it ran
 * (-d exec,nochain). With no log, prints the range of the stubs, as -dfilter takes it. */
#include "image/go/marking.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_CPUS = 4096
};

static void print_ids(const struct marking *marking, FILE *log, uint64_t bias)
{
    static const char *const events[] = {"resume", "wake", "create", "callback"};
    static struct marking_speller spellers[MAX_CPUS];
    char line[512];
    while (fgets(line, sizeof line, log)) {
        /* Trace CPU: HOST [BASE/ADDRESS/FLAGS/FLAGS] */
        const char *address = strchr(line, '/');
        if (strncmp(line, "Trace ", 6) != 0 || !address)
            continue;
        struct marking_speller *speller = &spellers[strtoul(line + 6, NULL, 10) % MAX_CPUS];
        struct marking_byte byte;
        if (marking_byte_at(marking, strtoull(address + 1, NULL, 16) - bias, &byte) &&
            marking_spell(speller, byte))
            printf("%s %" PRIu64 "\n", events[speller->event], speller->id);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: spelled-ids BINARY [BIAS <LOG]\n", stderr);
        return 2;
    }
    struct error error;
    struct image *image = image_open(argv[1], &error);
    struct marking *marking = image ? marking_open(image, &error) : NULL;
    if (!marking)
        fprintf(stderr, "%s\n", error.message[0] ? error.message : "not marked");
    else if (argc == 2)
        printf("0x%" PRIx64 "..0x%" PRIx64 "\n", marking->start, marking->end - 1);
    else
        print_ids(marking, stdin, strtoull(argv[2], NULL, 0));
    int status = !marking;
    free(marking);
    image_close(image);
    return status;
}
