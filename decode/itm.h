/* What a Cortex-M's ITM and DWT send: text, exceptions, PC samples and watched data. It is a whole
 * input, or shares its frames with an ETM's trace. */
#ifndef DECODE_ITM_H
#define DECODE_ITM_H

#include "base/buffer.h"
#include "decode/decoder.h"

enum itm_event_kind {
    ITM_SOFTWARE,  /* `size` bytes of `value` were written to `port` */
    ITM_EXCEPTION, /* `value` is its number, and `action` what it did */
    ITM_PC,        /* a sample, which has no `pc` if the core slept */
    ITM_DATA,      /* comparator `port` saw an access; it may give any of the details */
    ITM_OVERFLOW,
    ITM_DAMAGE, /* `value` bytes could not be read */
};

enum itm_action {
    ITM_ENTERS = 1,
    ITM_LEAVES,
    ITM_RESUMES, /* the core is back in it; exception 0 is the program itself */
};

struct itm_event {
    uint64_t time;
    uint64_t offset; /* of its first packet */
    uint32_t value, pc, address;
    uint8_t kind, port, size, action;
    bool has_value, has_pc, has_address, is_write;
};

/* Whether it is a write of text. A wide write holds a number, unless it has several characters and
 * then only zeros. */
bool itm_event_is_text(const struct itm_event *event);

static inline bool itm_ends_line(uint8_t byte)
{
    return !byte || byte == '\n' || byte == '\r';
}

/* A frame of the capture that holds bytes of the ITM. */
struct itm_frame {
    uint64_t end;      /* of those bytes, among all the ITM's */
    const uint8_t *at; /* the frame */
};

struct itm_trace {
    struct cursor bytes; /* without frames */
    struct buffer unframed;
    VECTOR(struct itm_frame) frames; /* only beside an ETM */
    uint8_t trace_id;                /* 0 if it has no frames */
    bool has_timestamps, has_samples;
    uint64_t frequency; /* of the timestamps; 0 if unknown */
};

/* Opens a capture as ITM alone, whether or not it has frames. Unless `is_asked_for`, it leaves the
 * recording's `itm` NULL if the capture does not look like one. `bytes` must last. */
bool itm_open(struct recording *recording, struct cursor bytes, const struct input_options *options,
              bool is_asked_for, struct warnings *warnings, struct error *error);
/* Looks for an ITM in the frames of a Cortex-M's open CoreSight trace. */
void itm_open_beside(struct recording *recording);
/* Takes NULL. */
void itm_free(struct itm_trace *trace);

typedef void itm_visitor(void *context, const struct itm_event *event);

/* Visits the events in order. With no timestamps, the clock counts PC samples, or else events. */
void itm_each_event(const struct itm_trace *trace, itm_visitor *visit, void *context);

/* Where in the flow of the first core a frame of the ITM was sent. */
struct itm_place {
    uint64_t end;          /* as in struct itm_frame */
    uint64_t instructions; /* since the start of the span */
    uint64_t time;         /* as a flow event of the span has it */
    size_t span;
};

struct itm_places {
    VECTOR(struct itm_place) list;
};

/* The caller frees the list. Each source has a queue before the funnel, so the places can be off by
 * the few dozen branches that one holds. */
struct itm_places itm_place_frames(const struct recording *recording,
                                   const struct span_list *spans);
/* NULL if there are no places. */
const struct itm_place *itm_place_of(const struct itm_places *places,
                                     const struct itm_event *event);

#endif
