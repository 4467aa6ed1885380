/* go-sites BINARY: names each instruction of the Go runtime that the model would watch. */
#include "reconstruct/go/code/anchors.h"

#include <stdio.h>

static const char *const names[] = {
    [SITE_GOGO] = "gogo",
    [SITE_STUB] = "stub",
    [SITE_REGAIN_PROC] = "regain-proc",
    [SITE_COUNT_STOP] = "count-stop",
    [SITE_UNWIND] = "unwind",
    [SITE_PUT_NEXT] = "put-next",
    [SITE_PUT_RING] = "put-ring",
    [SITE_PUT_GLOBAL] = "put-global",
    [SITE_GET_NEXT] = "get-next",
    [SITE_GET_RING] = "get-ring",
    [SITE_GET_GLOBAL] = "get-global",
    [SITE_STEAL_NEXT] = "steal-next",
    [SITE_STEAL_RING] = "steal-ring",
    [SITE_STEAL_COPY] = "steal-copy",
    [SITE_WAKE_TO_RUN] = "wake-to-run",
    [SITE_WAKE_TO_BATCH] = "wake-to-batch",
    [SITE_BATCH_TO_GLOBAL] = "batch-to-global",
    [SITE_PUT_BATCH] = "put-batch",
    [SITE_GET_ASSIST] = "get-assist",
    [SITE_PUT_ASSIST] = "put-assist",
};

int main(int count, char **arguments)
{
    struct error error = {.message = "usage: go-sites BINARY"};
    struct image *image = count == 2 ? image_open(arguments[1], &error) : NULL;
    if (!image) {
        fprintf(stderr, "%s\n", error.message);
        return 2;
    }
    struct watch_list list = {0};
    anchors_declare(image, &list);
    VECTOR_EACH (watch, &list.of_kind[WATCH_BRANCHES])
        puts(watch->tag < TAG_ENTERS_COPY   ? names[watch->tag]
             : watch->tag & TAG_ENTERS_COPY ? "enter-copy"
                                            : "leave-copy");
    for (size_t i = 0; i < WATCH_KINDS; i++)
        vector_free(&list.of_kind[i]);
    image_close(image);
    return 0;
}
