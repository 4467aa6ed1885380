#include "image/go/marking.h"

#include "base/memory.h"

#include <inttypes.h>

enum {
    NOTE_TYPE = 0x4b52414d,        /* "MARK" */
    ORIGINAL_ID_TYPE = 0x4749524f, /* "ORIG" */
    VERSION_OF_IDS = 1,
    VERSION_OF_STOP_COUNTS = 2,
    VERSION_OF_DETOURS = 3,
    VERSION_OF_LABELS = 4,
    STUB_SLOTS = MARKING_TABLES * MARKING_TABLE_SLOTS,
};

static const char note_owner[] = "backtrail";

static void begin_note(struct buffer *note, uint32_t type, uint32_t size)
{
    buffer_u32(note, sizeof note_owner);
    buffer_u32(note, size);
    buffer_u32(note, type);
    buffer_append(note, note_owner, sizeof note_owner);
    buffer_zeros(note, -sizeof note_owner % 4);
}

static uint32_t stub_count(uint32_t version)
{
    return version >= VERSION_OF_LABELS ? MARKING_EVENTS : MARKING_ID_EVENTS;
}

void marking_append_note(const struct marking *marking, struct buffer *note)
{
    uint32_t version = marking->stubs[MARKING_LABELS].entry ? VERSION_OF_LABELS
                       : marking->has_detours               ? VERSION_OF_DETOURS
                       : marking->spells_stop_counts        ? VERSION_OF_STOP_COUNTS
                                                            : VERSION_OF_IDS;
    begin_note(note, NOTE_TYPE, 24 + 24 * stub_count(version));
    buffer_u32(note, version);
    buffer_u32(note, marking->slot_size);
    buffer_u64(note, marking->start);
    buffer_u64(note, marking->end);
    for (size_t i = 0; i < stub_count(version); i++) {
        buffer_u64(note, marking->stubs[i].entry);
        buffer_u64(note, marking->stubs[i].target);
        buffer_u64(note, marking->stubs[i].tables);
    }
}

void marking_append_original_id(const struct build_id *id, struct buffer *note)
{
    if (!id->size)
        return;
    begin_note(note, ORIGINAL_ID_TYPE, id->size);
    buffer_append(note, id->bytes, id->size);
    buffer_align(note, 4);
}

/* Steps over a note. Gives an overrun cursor if it is not ours, or of another type. */
static struct cursor next_description(struct cursor *notes, uint32_t wanted)
{
    uint32_t owner_size = cursor_u32(notes), size = cursor_u32(notes), type = cursor_u32(notes);
    const uint8_t *owner = cursor_bytes(notes, sizeof note_owner + -sizeof note_owner % 4);
    if (!owner || owner_size != sizeof note_owner || type != wanted ||
        memcmp(owner, note_owner, sizeof note_owner) != 0)
        return (struct cursor){.overrun = true};
    return cursor_take(notes, size);
}

struct build_id marking_original_id(const struct image *image)
{
    uint64_t address;
    struct cursor notes = image_section(image, MARKING_NOTE_SECTION, &address);
    next_description(&notes, NOTE_TYPE);
    struct cursor bytes = next_description(&notes, ORIGINAL_ID_TYPE);
    struct build_id id = {.size = (uint8_t)bytes.left};
    if (!bytes.left || bytes.left > sizeof id.bytes)
        return *image_build_id(image);
    memcpy(id.bytes, bytes.at, bytes.left);
    return id;
}

static bool holds(const struct marking *marking, uint64_t address, uint64_t size)
{
    return address >= marking->start && address <= marking->end && size <= marking->end - address;
}

static bool read_marking(const struct image *image, struct cursor fields, uint32_t version,
                         struct marking *marking)
{
    marking->slot_size = cursor_u32(&fields);
    marking->start = cursor_u64(&fields);
    marking->end = cursor_u64(&fields);
    for (size_t i = 0; i < stub_count(version); i++) {
        struct marking_stub *stub = &marking->stubs[i];
        stub->entry = cursor_u64(&fields);
        stub->target = cursor_u64(&fields);
        stub->tables = cursor_u64(&fields);
        if (!holds(marking, stub->entry, 1) || holds(marking, stub->target, 1) ||
            !holds(marking, stub->tables, (uint64_t)STUB_SLOTS * marking->slot_size))
            return false;
    }
    return !fields.overrun && marking->slot_size &&
           marking->end - marking->start <= image_bytes_at(image, marking->start).left;
}

struct marking *marking_open(const struct image *image, struct error *problem)
{
    problem->message[0] = problem->hint[0] = 0;
    uint64_t address;
    struct cursor note = image_section(image, MARKING_NOTE_SECTION, &address);
    if (!note.left)
        return NULL;
    struct cursor fields = next_description(&note, NOTE_TYPE);
    uint32_t version = cursor_u32(&fields);
    if (!fields.overrun && (version < VERSION_OF_IDS || version > VERSION_OF_LABELS)) {
        error_format(problem,
                     "%s: marked in format %" PRIu32 ", and this backtrail reads formats %d to %d",
                     image_path(image), version, VERSION_OF_IDS, VERSION_OF_LABELS);
        error_add_hint(problem, "decode with the backtrail that marked it, or a newer one");
        return NULL;
    }
    struct marking *marking = xcalloc(1, sizeof *marking);
    marking->spells_stop_counts = version >= VERSION_OF_STOP_COUNTS;
    marking->has_detours = version >= VERSION_OF_DETOURS;
    if (read_marking(image, fields, version, marking))
        return marking;
    free(marking);
    error_format(problem, "%s: the note that 'backtrail mark' left is damaged", image_path(image));
    error_add_hint(problem, "mark the original binary again");
    return NULL;
}

bool marking_byte_at(const struct marking *marking, uint64_t target, struct marking_byte *byte)
{
    for (enum marking_event event = 0; event < MARKING_EVENTS; event++) {
        uint64_t offset = target - marking->stubs[event].tables;
        if (!marking->stubs[event].tables || offset >= (uint64_t)STUB_SLOTS * marking->slot_size ||
            offset % marking->slot_size)
            continue;
        uint64_t slot = offset / marking->slot_size, table = slot / MARKING_TABLE_SLOTS;
        *byte = (struct marking_byte){
            event, (uint8_t)slot, !(table & MARKING_TABLE_LATER), table & MARKING_TABLE_LAST,
            marking->spells_stop_counts && !table && event != MARKING_LABELS};
        return true;
    }
    return false;
}

bool marking_spell(struct marking_speller *speller, struct marking_byte byte)
{
    if (byte.event == MARKING_LABELS)
        return false;
    if (byte.is_first) {
        *speller = (struct marking_speller){.event = byte.event};
    } else if (!speller->is_open || speller->length == sizeof speller->id ||
               speller->event != byte.event) {
        speller->is_open = false;
        return false;
    }
    if (byte.is_stop_count)
        speller->stop_count = byte.value;
    else
        speller->id |= (uint64_t)byte.value << 8 * speller->length++;
    speller->is_open = !byte.is_last;
    return byte.is_last;
}
