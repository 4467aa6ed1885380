/* usage: truth-dump FILE [PROGRAM]
 * Prints a truth file, a record a line: TID TIME KIND FROM TO [STACK...]. Addresses are in hex;
 * given the Go program, a stack is its functions' names. */
#include "image/go/go_image.h"
#include "tests/support/truth.h"

#include <inttypes.h>
#include <stdio.h>

static void print_stack(const struct truth_record *resume, const struct go_image *go)
{
    for (uint32_t i = 0; i < resume->depth; i++) {
        uint64_t address = truth_stack(resume)[i];
        const struct go_function *function =
            go ? go_image_function_at(go, address - resume->from) : NULL;
        if (function)
            printf(" %s", function->name);
        else
            printf(" %" PRIx64, address);
    }
}

static void print_record(const struct truth_record *record, const struct go_image *go)
{
    static const char *const names[] = {
        [TRUTH_RESUME] = "resume",       [TRUTH_WAKE] = "wake",
        [TRUTH_CREATE] = "create",       [TRUTH_TAKEN] = "taken",
        [TRUTH_NOT_TAKEN] = "not-taken", [TRUTH_JUMP] = "jump",
        [TRUTH_CALL] = "call",           [TRUTH_RETURN] = "return",
        [TRUTH_SYSCALL] = "syscall",     [TRUTH_INTERRUPT] = "interrupt",
    };
    printf("%" PRId32 " %" PRIu64 " %s ", record->tid, record->time,
           record->kind && record->kind <= TRUTH_INTERRUPT ? names[record->kind] : "unknown");
    if (record->kind >= TRUTH_TAKEN)
        printf("%" PRIx64 " %" PRIx64, record->from, record->to);
    else if (record->kind == TRUTH_RESUME)
        printf("%" PRIx64 " %" PRIu64, record->from, record->to);
    else
        printf("%" PRIu64 " %" PRIu64, record->from, record->to);
    print_stack(record, go);
    putchar('\n');
}

int main(int count, char **arguments)
{
    struct error error = {.message = "usage: truth-dump FILE [PROGRAM]"};
    struct truth truth;
    struct image *image = NULL;
    if (count < 2 || (count > 2 && !(image = image_open(arguments[2], &error))) ||
        !truth_open(&truth, arguments[1], &error)) {
        fprintf(stderr, "%s\n", error.message);
        image_close(image);
        return 1;
    }
    for (const struct truth_record *record; (record = truth_next(&truth));)
        print_record(record, image ? image_go(image) : NULL);
    truth_close(&truth);
    image_close(image);
    return 0;
}
