/* Prints what image/go reads from a binary, for comparison with Go's own tools. */
#include "base/memory.h"
#include "image/go/go_image.h"

#include <inttypes.h>
#include <stdio.h>

static void print_functions(const struct go_image *go)
{
    size_t count;
    const struct go_function *functions = go_image_functions(go, &count);
    for (size_t i = 0; i < count; i++)
        printf("%" PRIx64 "\t%s\t%s\n", functions[i].start, functions[i].name,
               functions[i].is_wrapper ? "wrapper" : "plain");
}

/* One line for each frame of each address on standard input. */
static void print_frames(const struct go_image *go)
{
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        uint64_t address = strtoull(line, NULL, 16);
        struct source_frame frames[64];
        size_t count = go_image_frames_at(go, address, frames, COUNT_OF(frames));
        for (size_t i = 0; i < count; i++)
            printf("%" PRIx64 "\t%s\t%s:%" PRIu32 "\t%s\n", address, frames[i].function,
                   frames[i].file, frames[i].line, frames[i].is_wrapper ? "wrapper" : "plain");
    }
}

static void print_frame_sizes(const struct go_image *go)
{
    char line[64];
    uint64_t size;
    while (fgets(line, sizeof line, stdin))
        if (go_image_frame_size_at(go, strtoull(line, NULL, 16), &size))
            printf("%" PRIu64 "\n", size);
}

static void print_restarts(const struct go_image *go)
{
    char line[64];
    while (fgets(line, sizeof line, stdin))
        printf("%" PRIu64 "\n", go_image_restart_address(go, strtoull(line, NULL, 10)));
}

static bool print(const struct go_image *go, const char *what)
{
    uint64_t offset;
    if (strcmp(what, "version") == 0)
        printf("1.%u\n", go_image_version(go));
    else if (strcmp(what, "functions") == 0)
        print_functions(go);
    else if (strcmp(what, "frames") == 0)
        print_frames(go);
    else if (strcmp(what, "frame-sizes") == 0)
        print_frame_sizes(go);
    else if (strcmp(what, "restarts") == 0)
        print_restarts(go);
    else if (strncmp(what, "g.", 2) == 0 && go_image_g_field(go, what + 2, &offset))
        printf("%" PRIu64 "\n", offset);
    else
        return false;
    return true;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: go-tables BINARY (version | functions | frames | frame-sizes | restarts | "
              "g.FIELD)\n",
              stderr);
        return 2;
    }
    struct error error;
    struct image *image = image_open(argv[1], &error);
    const struct go_image *go = image ? image_go(image) : NULL;
    bool printed = go && print(go, argv[2]);
    if (!printed)
        fprintf(stderr, "%s\n", !image ? error.message : !go ? "no Go tables" : "not found");
    image_close(image);
    return !printed;
}
