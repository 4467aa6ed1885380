/* An event is packed as its difference from a forecast, which the thread's last event gives. An
 * ENTER is forecast from what came after the same call before, and a LEAVE from its ENTER:
 *
 * 1. Four bytes: its kind, how far its key is from the last one, whether rare fields follow, and
 *    the size of each of eight common fields. Those sizes come first so that no load has to wait
 *    for the one before it.
 * 2. A key that is further on than the header can say, as a varint.
 * 3. The eight fields, each without its leading zero bytes.
 * 4. The rare fields, as varints. */
#include "reconstruct/store/log_page.h"

#include "base/cursor.h"
#include "base/memory.h"

enum common_field {
    FIELD_THREAD,
    FIELD_TRACK,
    FIELD_TIME,
    FIELD_DURATION,
    FIELD_VALUE,
    FIELD_NAME,
    FIELD_ADDRESS,
    FIELD_STACK,
    FIELDS,
};

enum {
    KIND_MASK = 31,
    HAS_RARE_FIELDS = 32,
    STEP_SHIFT = 6, /* 1 to 3 positions, or 0 for a varint */
    SIZES_SHIFT = 8,
    MAX_VARINT = 10,
    MAX_PACKED_EVENT = 4 + 8 * FIELDS + 3 * MAX_VARINT,
    CLASSES = 5,
    TIERS = 6,
    /* The shortest tier has what lasts under this share of the time that the events cover. Each
     * further one is 16 times as long. */
    SHORT_SHARE = 64,
};

static inline uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ (uint64_t)((int64_t)difference >> 63);
}

static inline uint64_t unzigzag(uint64_t number)
{
    return number >> 1 ^ -(number & 1);
}

static inline uint32_t marks_of(const struct timeline_event *event)
{
    return (event->flags & ~(uint32_t)TIMELINE_OPEN) | (uint32_t)event->certainty << 8 |
           (uint32_t)event->detail << 16;
}

static inline struct event_forecast *forecast_for(struct page_coder *coder, uint32_t thread)
{
    return &coder->forecasts[thread % COUNT_OF(coder->forecasts)];
}

/* Kinds come in no order that a processor could predict, so masks take the place of branches. */
static inline uint64_t mask_if(bool condition)
{
    return -(uint64_t)condition;
}

static inline void learn(struct event_forecast *forecast, const struct timeline_event *event)
{
    uint64_t folded = mask_if(event->kind == TIMELINE_FOLDED);
    uint64_t enters = mask_if(event->kind == TIMELINE_ENTER);
    forecast->time = event->time + (event->duration & folded);
    forecast->instructions = event->instructions + (event->instruction_count & folded);
    forecast->return_address ^= (forecast->return_address ^ event->return_address) & enters;
    forecast->track = event->track;
    forecast->span ^= (forecast->span ^ event->span) & (uint32_t)folded;
    forecast->flow_index ^= (forecast->flow_index ^ event->flow_index) & (uint32_t)folded;
}

static inline struct call_forecast *innermost_call(struct page_coder *coder)
{
    return &coder->calls[coder->depth % COUNT_OF(coder->calls)];
}

/* Every event is written above the innermost call, but only an ENTER stays there. */
static inline void follow_calls(struct page_coder *coder, struct callee_forecast *callee,
                                const struct timeline_event *event)
{
    uint32_t enters = (uint32_t)mask_if(event->kind == TIMELINE_ENTER);
    callee->return_address ^= (callee->return_address ^ (uint32_t)event->return_address) & enters;
    callee->function ^= (callee->function ^ event->name) & enters;
    coder->calls[(coder->depth + 1) % COUNT_OF(coder->calls)] =
        (struct call_forecast){event->time, event->duration, event->name};
    coder->depth += (uint32_t)(event->kind == TIMELINE_ENTER) - (event->kind == TIMELINE_LEAVE);
}

static inline struct callee_forecast *next_callee(struct page_coder *coder,
                                                  const struct event_forecast *forecast)
{
    return &coder->callees[(uint32_t)forecast->return_address * 0x9e3779b1u >> 24];
}

static inline uint64_t forecast_address(const struct event_forecast *forecast,
                                        const struct callee_forecast *callee)
{
    return callee->return_address ? (forecast->return_address >> 32 << 32) | callee->return_address
                                  : forecast->return_address;
}

static inline uint64_t forecast_time(const struct event_forecast *forecast,
                                     const struct call_forecast *call, uint64_t leaves)
{
    return forecast->time ^ ((forecast->time ^ (call->time + call->duration)) & leaves);
}

static uint8_t *put_varint(uint8_t *at, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

struct page_packer {
    struct log_page page;
    struct buffer bytes;
    struct page_coder coder;
};

static inline void pack_event(struct page_packer *packer, const struct timeline_event *event,
                              uint64_t key)
{
    struct page_coder *coder = &packer->coder;
    struct event_forecast *forecast = forecast_for(coder, event->thread);
    uint64_t folded = mask_if(event->kind == TIMELINE_FOLDED);
    uint64_t enters = mask_if(event->kind == TIMELINE_ENTER);
    uint64_t leaves = mask_if(event->kind == TIMELINE_LEAVE);
    const struct call_forecast *call = innermost_call(coder);
    struct callee_forecast *callee = next_callee(coder, forecast);
    const uint64_t fields[FIELDS] = {
        [FIELD_THREAD] = event->thread ^ coder->thread,
        [FIELD_TRACK] = event->track ^ forecast->track,
        [FIELD_TIME] = zigzag(event->time - forecast_time(forecast, call, leaves)),
        [FIELD_DURATION] = event->duration ^ (call->duration & leaves),
        [FIELD_VALUE] = zigzag(event->instructions - forecast->instructions),
        [FIELD_NAME] = event->name ^ (forecast->span & folded) ^ (call->function & leaves) ^
                       (callee->function & enters),
        [FIELD_ADDRESS] = event->return_address ^ (forecast_address(forecast, callee) & enters),
        [FIELD_STACK] = (uint32_t)(event->stack - (forecast->flow_index & folded)),
    };
    uint8_t *start = buffer_room(&packer->bytes, MAX_PACKED_EVENT), *at = start + 4;
    uint64_t step = key - coder->key;
    step = step >> LOG_KEY_SHIFT | step << (64 - LOG_KEY_SHIFT);
    uint32_t header = event->kind;
    if (step - 1 < 3)
        header |= (uint32_t)step << STEP_SHIFT;
    else
        at = put_varint(at, step);
#pragma GCC unroll 8
    for (unsigned i = 0; i < FIELDS; i++) {
        /* The size of a 0 is 0. A size of 7 stands for 8. */
        unsigned size =
            (unsigned)(70 - __builtin_clzll(fields[i] << 1 | 1 | (fields[i] & ~INT64_MAX))) / 8;
        size = LESSER(size, 7);
        memcpy(at, &fields[i], 8);
        at += size + (size == 7);
        header |= size << (SIZES_SHIFT + 3 * i);
    }
    uint32_t marks = marks_of(event);
    if (marks != forecast->marks || event->other != forecast->other) {
        header |= HAS_RARE_FIELDS;
        at = put_varint(put_varint(at, marks), event->other);
        forecast->marks = marks;
        forecast->other = event->other;
    }
    memcpy(start, &header, sizeof header);
    packer->bytes.size += (size_t)(at - start);
    coder->key = key;
    coder->thread = event->thread;
    learn(forecast, event);
    follow_calls(coder, callee, event);

    struct log_page *page = &packer->page;
    uint64_t from = event->time - (event->duration & mask_if(timeline_event_looks_back(event)));
    page->from = LESSER(page->from, from);
    page->until = GREATER(page->until, from + event->duration);
    page->longest = GREATER(page->longest, event->duration);
    page->count++;
}

static uint64_t time_covered(const struct timeline_event *events, size_t count)
{
    const struct timeline_event *first = events, *last = events + count - 1;
    while (first < last && first->kind == TIMELINE_NOTHING)
        first++;
    while (last > first && last->kind == TIMELINE_NOTHING)
        last--;
    return GREATER(first->time, last->time) - LESSER(first->time, last->time);
}

static inline unsigned tier_of(uint64_t duration, uint64_t longest_short)
{
    if (duration <= longest_short)
        return 0;
    int octaves = __builtin_clzll(longest_short | 1) - __builtin_clzll(duration);
    return (unsigned)LESSER(1 + octaves / 4, TIERS - 1);
}

void log_pages_pack(struct packed_pages *packed, const struct timeline_event *events,
                    const uint64_t *keys, uint64_t first_key, size_t count)
{
    struct page_packer *packers[CLASSES * TIERS] = {0};
    uint64_t longest_short = count ? time_covered(events, count) / SHORT_SHARE : 0;
    for (size_t i = 0; i < count; i++) {
        const struct timeline_event *event = &events[i];
        if (event->kind == TIMELINE_NOTHING)
            continue;
        enum log_class class = log_class_of(event);
        uint64_t key = keys ? keys[i] : first_key + ((uint64_t)i << LOG_KEY_SHIFT);
        struct page_packer **packer = &packers[(unsigned)__builtin_ctz(class) * TIERS +
                                               tier_of(event->duration, longest_short)];
        if (!*packer) {
            *packer = xcalloc(1, sizeof **packer);
            (*packer)->page = (struct log_page){key, UINT64_MAX, .class = class};
            (*packer)->coder.key = key;
        }
        pack_event(*packer, event, key);
    }
    for (size_t i = 0; i < COUNT_OF(packers); i++) {
        struct page_packer *packer = packers[i];
        if (!packer)
            continue;
        packer->page.offset = packed->bytes.size;
        vector_push(&packed->pages, packer->page);
        buffer_append(&packed->bytes, packer->bytes.bytes, packer->bytes.size);
        buffer_free(&packer->bytes);
        free(packer);
    }
}

static inline uint64_t take_varint(const uint8_t **at)
{
    struct cursor bytes = cursor_of(*at, MAX_VARINT);
    uint64_t value = cursor_varint(&bytes);
    *at = bytes.at;
    return value;
}

static inline uint32_t header_at(const uint8_t *at)
{
    uint32_t header;
    memcpy(&header, at, sizeof header);
    return header;
}

/* The key of the event at `at`, which follows one with `key`. */
static inline uint64_t key_at(const uint8_t *at, uint64_t key)
{
    uint64_t step = *at >> STEP_SHIFT;
    if (!step) {
        at += 4;
        step = take_varint(&at);
    }
    return key + (step << LOG_KEY_SHIFT | step >> (64 - LOG_KEY_SHIFT));
}

void page_unpacker_start(struct page_unpacker *unpacker, const struct log_page *page,
                         const uint8_t *bytes)
{
    *unpacker =
        (struct page_unpacker){bytes + page->offset, page->count, page->first_key, {.depth = 0}};
}

static inline const uint8_t *unpack_event(struct page_coder *coder, const uint8_t *at,
                                          struct timeline_event *event)
{
    static const uint64_t masks[8] = {0,          0xff,         0xffff,         0xffffff,
                                      0xffffffff, 0xffffffffff, 0xffffffffffff, UINT64_MAX};
    uint32_t header = header_at(at);
    at += 4;
    if (!(header >> STEP_SHIFT & 3))
        take_varint(&at);
    uint64_t fields[FIELDS];
#pragma GCC unroll 8
    for (unsigned i = 0; i < FIELDS; i++) {
        unsigned size = header >> (SIZES_SHIFT + 3 * i) & 7;
        memcpy(&fields[i], at, 8);
        fields[i] &= masks[size];
        at += size + (size == 7);
    }
    coder->thread ^= (uint32_t)fields[FIELD_THREAD];
    struct event_forecast *forecast = forecast_for(coder, coder->thread);
    uint64_t leaves = mask_if((header & KIND_MASK) == TIMELINE_LEAVE);
    const struct call_forecast *call = innermost_call(coder);
    struct callee_forecast *callee = next_callee(coder, forecast);
    if (header & HAS_RARE_FIELDS) {
        forecast->marks = (uint32_t)take_varint(&at);
        forecast->other = (uint32_t)take_varint(&at);
    }
    event->kind = header & KIND_MASK;
    uint64_t folded = mask_if(event->kind == TIMELINE_FOLDED);
    uint64_t enters = mask_if(event->kind == TIMELINE_ENTER);
    event->time = forecast_time(forecast, call, leaves) + unzigzag(fields[FIELD_TIME]);
    event->duration = fields[FIELD_DURATION] ^ (call->duration & leaves);
    event->instructions = forecast->instructions + unzigzag(fields[FIELD_VALUE]);
    event->return_address = fields[FIELD_ADDRESS] ^ (forecast_address(forecast, callee) & enters);
    event->track = (uint32_t)fields[FIELD_TRACK] ^ forecast->track;
    event->thread = coder->thread;
    event->other = forecast->other;
    event->name = (uint32_t)(fields[FIELD_NAME] ^ (forecast->span & folded) ^
                             (call->function & leaves) ^ (callee->function & enters));
    event->stack = (uint32_t)(fields[FIELD_STACK] + (forecast->flow_index & folded));
    event->flags = (uint8_t)forecast->marks;
    event->certainty = (uint8_t)(forecast->marks >> 8);
    event->detail = (uint8_t)(forecast->marks >> 16);
    learn(forecast, event);
    follow_calls(coder, callee, event);
    return at;
}

size_t page_unpack(struct page_unpacker *unpacker, uint64_t end_key, struct timeline_event *events,
                   size_t capacity)
{
    const uint8_t *at = unpacker->at;
    uint64_t key = unpacker->next_key;
    size_t count = 0, left = unpacker->left;
    while (count < capacity && key < end_key) {
        at = unpack_event(&unpacker->coder, at, &events[count++]);
        key = --left ? key_at(at, key) : UINT64_MAX;
    }
    unpacker->at = at;
    unpacker->left = left;
    unpacker->next_key = key;
    return count;
}
