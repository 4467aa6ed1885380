/* Code that a consumer wants to see in more detail. Safe from several threads. */
#ifndef DECODE_WATCH_H
#define DECODE_WATCH_H

#include "base/vector.h"
#include "image/image.h"
#include "image/isa/instruction.h"

enum watch_kind {
    /* Every block inside reports how it ended, with the tag; blocks end at the edges. A watch of
     * one byte so reports that one instruction ran. Branch watches must not overlap. */
    WATCH_BRANCHES,
    /* Calls, returns and jumps that land inside are flagged FLOW_PINNED. */
    WATCH_ARRIVALS,
    WATCH_KINDS,
};

enum {
    WATCH_MAX_INLINED = 64 /* frames at one address */
};

struct watch {
    uint64_t start, end; /* link addresses */
    uint8_t tag;
};

struct watch_list {
    VECTOR(struct watch) of_kind[WATCH_KINDS];
    /* Set it to the image to have every step into or out of an inlined call reported: as a
     * FLOW_BRANCH that is not pinned, if it is no event otherwise. */
    const struct image *inlined_calls;
};

static inline void watch_list_add(struct watch_list *list, enum watch_kind kind, uint64_t start,
                                  uint64_t end, uint8_t tag)
{
    vector_push(&list->of_kind[kind], (struct watch){start, end, tag});
}

/* `declare` is called once for each image, before its first block is built, on any thread but never
 * on two at once. */
struct watches *watches_new(void (*declare)(void *context, const struct image *image,
                                            struct watch_list *list),
                            void *context);
/* Watches the branches of all the code that the list's branch watches leave out, with tag 0. */
void watch_list_add_the_rest(struct watch_list *list);
/* Watches the branches of all code, with tag 0. */
struct watches *watches_new_for_everything(void);
void watches_free(struct watches *watches);

/* The result lives as long as `watches`. */
const struct watch_list *watches_of_image(struct watches *watches, const struct image *image);
/* The watch that holds `address`, or NULL. `edge`, unless NULL, gets the next address at which the
 * answer changes. */
const struct watch *watch_list_find(const struct watch_list *list, enum watch_kind kind,
                                    uint64_t address, uint64_t *edge);
/* A number for the inlined calls that hold `address`; 0 if none do, or they are not watched. Lowers
 * `*edge` to where it changes, if that comes before a branch. */
uint32_t watch_list_inlining(const struct watch_list *list, enum isa isa, uint64_t address,
                             uint64_t *edge);

#endif
