/* What `backtrail mark` added to a Go binary, as its note describes it (docs/mark.md). A few calls
 * and one jump of the runtime go to stubs. A stub makes one indirect jump for a goroutine's stop
 * count and one for each byte of its id, and leaves by a jump to the original target; it never
 * calls or returns. Where such a call was inlined, a jump leads to a stub and another leads back.
 * Addresses are link addresses. A marking is immutable. */
#ifndef IMAGE_GO_MARKING_H
#define IMAGE_GO_MARKING_H

#include "base/buffer.h"
#include "image/image.h"

#define MARKING_NOTE_SECTION ".note.backtrail"
/* A recording names a program that was marked in memory by a link to its copy: the cache's folder,
 * this, the copy's build ID, and then the program's own path. */
#define MARKING_LINK_FOLDER "/.marked/"
/* The byte of runtime.g that casgstatus raises when a goroutine stops running. It puts that
 * goroutine's wakes and resumes in order, whatever their timestamps. */
#define MARKING_STOP_COUNT_FIELD "trackingSeq"

enum marking_event {
    /* Just before `gogo`. Stack growth and recovery pass here too, so a repeated id need not be a
     * switch. Id 0 is a thread's own stack, where a locked thread goes to end. */
    MARKING_RESUME,
    /* On the waker's thread, as the goroutine turns from waiting to runnable. Other
     * changes of status pass through this stub and spell nothing. */
    MARKING_WAKE,
    /* On the creator's thread, before the new goroutine is queued: inside newproc1 from Go 1.24,
     * and just after it before that, when coroutines spell no creation. */
    MARKING_CREATE,
    /* In needm: a thread that Go did not start borrows this goroutine, with no `gogo`. */
    MARKING_CALLBACK,
    /* The running goroutine gets new pprof labels. This stub spells them, and no id. A program
     * that sets none does not have it. */
    MARKING_LABELS,
    MARKING_EVENTS,
    MARKING_ID_EVENTS = MARKING_LABELS,
};

/* Labels are spelled as their count, then a length and the bytes for each key and each value, and
 * then one last byte of 0. Counts and lengths stop at 255. */
enum {
    MARKING_MAX_LABELS = 16,
    MARKING_MAX_LABEL_BYTES = 128,
};

/* Each stub has four tables in a row. A table's number is made of these bits. */
enum {
    MARKING_TABLE_LAST = 1,  /* the id ends with this byte */
    MARKING_TABLE_LATER = 2, /* this byte is not the first */
    MARKING_TABLES = 4,
    MARKING_TABLE_SLOTS = 256,
};

struct marking_stub {
    uint64_t entry;
    uint64_t target; /* where the branches to `entry` went before marking */
    uint64_t tables;
};

struct marking {
    uint64_t start, end; /* of all the stubs and tables */
    uint32_t slot_size;
    bool spells_stop_counts; /* in table 0, before the id. Format 1 does not */
    bool has_detours; /* from format 3: some stubs are reached from the middle of a function */
    struct marking_stub stubs[MARKING_EVENTS];
};

/* Returns the marking, which the caller frees with free(), or NULL. `problem->message` is then
 * empty if the image is simply not marked, and otherwise says why its note cannot be used. */
struct marking *marking_open(const struct image *image, struct error *problem);

/* Appends the ELF note that describes `marking`. */
void marking_append_note(const struct marking *marking, struct buffer *note);
/* Appends a second one, with the build ID that the original's debug file has, if there is one. */
void marking_append_original_id(const struct build_id *id, struct buffer *note);
/* That build ID, or else the image's own. */
struct build_id marking_original_id(const struct image *image);

/* The lowest byte of an id comes first, and leading zero bytes are left out. */
struct marking_byte {
    enum marking_event event;
    uint8_t value;
    bool is_first, is_last, is_stop_count;
};

/* Says what a branch to `target` spells. Returns false if nothing. Only the stubs' indirect jumps
 * land in a table, so it is safe to ask about every branch. */
bool marking_byte_at(const struct marking *marking, uint64_t target, struct marking_byte *byte);

/* One thread's id in progress. Zero it at the start, and after a gap. */
struct marking_speller {
    uint64_t id;
    unsigned length;
    enum marking_event event;
    uint8_t stop_count;
    bool is_open;
};

/* Adds a byte. Returns true when it completes an id whose every byte was seen; `id`, `event` and
 * `stop_count` then hold the result. */
bool marking_spell(struct marking_speller *speller, struct marking_byte byte);

#endif
